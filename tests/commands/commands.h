#pragma once

#include <catch2/catch_test_macros.hpp>

#include "dataset/image_set.h"
#include "dataset/tables/csv.h"
#include "tests/support/tiny_run.h"

namespace swav::test {

// For commands that apply a model.
inline Outcome succeed(const Arguments& arguments, const Arguments& environment = {}) {
  Outcome outcome = run(swav_train(arguments + Arguments{"--threads", "1"}), environment);
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome;
}

// Runs a whole command line from another working directory.
inline Outcome succeed_in(const fs::path& directory, const Arguments& command) {
  Outcome outcome = run(Arguments{"env", "-C", directory} + command);
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome;
}

// Returns the message.
inline std::string refuse(const Arguments& arguments) {
  const Outcome outcome = run(swav_train(arguments));
  CAPTURE(outcome.err);
  CHECK(outcome.status == 2);
  return outcome.err;
}

// With the header.
inline std::vector<dataset::Fields> rows_of(const fs::path& table) {
  std::vector<dataset::Fields> rows;
  dataset::LineReader lines(table);
  while (const auto line = lines.next()) dataset::split_fields(*line, ',', rows.emplace_back());
  return rows;
}

}  // namespace swav::test
