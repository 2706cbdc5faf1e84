#pragma once

#include <regex>

#include "model/model.h"

namespace swav::test {

// `yaml` is a config's section `model`.
inline model::Model make_model(std::string_view yaml, at::Device device, uint64_t seed = 0) {
  const std::string nested =
      std::regex_replace(fmt::format("model:\n{}", yaml), std::regex("\n"), "\n  ");
  return {model::parse_spec(nested), device, seed};
}

}  // namespace swav::test
