#pragma once

#include "tests/support/tiny_run.h"

namespace swav::test {

// A run of a reference implementation in tests/fixtures/parity, to be replayed in a scratch folder.
class Recording {
 public:
  explicit Recording(const std::string& name)
      : folder_(source_dir() / "tests/fixtures/parity" / name) {}

  Arguments command(const Arguments& extra) const;

  // Asserts that the command's losses and weights are the recorded ones.
  void check_run() const;

 private:
  fs::path folder_;
  Scratch scratch_;
};

}  // namespace swav::test
