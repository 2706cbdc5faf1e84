#pragma once

#include "tests/support/tiny_run.h"

namespace swav::test {

struct TinyTask {
  Arguments arguments;  // that make the tiny config train and validate it
  Arguments test;       // those of `eval`
  std::string metric;

  // Writes made-up annotations for the run's images.
  TinyTask(const TinyRun& tiny, const std::string& name);
};

std::vector<std::string> task_variants();

}  // namespace swav::test
