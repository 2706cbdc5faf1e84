#pragma once

#include <string_view>

#include "config/reader.h"
#include "model/model.h"

namespace swav::test {

// `yaml` is a config's section `model`.
inline model::Model make_model(std::string_view yaml, at::Device device, uint64_t seed = 0) {
  model::Spec spec;
  config::read_yaml(yaml, [&](config::Section section) { spec.options.read(section); });
  return {spec, device, seed};
}

}  // namespace swav::test
