#pragma once

#include <functional>
#include <string>
#include <vector>

#include <sys/types.h>

#include "tests/support/scratch.h"

namespace swav::test {

using Arguments = std::vector<std::string>;

struct Outcome {
  int status = 0;  // the exit status, or 128 + the signal
  std::string out;
  std::string err;
};

// A child process whose output is captured. The destructor kills one that is still running.
class Process {
 public:
  // `environment` holds NAME=value entries to add.
  explicit Process(const Arguments& command, const Arguments& environment = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void signal(int number) const;
  bool running();
  std::string err() const;  // so far

  // Throws if the process outlives `seconds`.
  Outcome wait(double seconds = 300);

 private:
  Scratch captured_;
  pid_t pid_ = -1;
  int status_ = -1;
};

Outcome run(const Arguments& command, const Arguments& environment = {});

// The command line of the built swav-train, or of $SWAV_TEST_EXECUTABLE, with `arguments`.
Arguments swav_train(const Arguments& arguments);

// Polls until `condition` holds; false if it has not after `seconds`.
bool eventually(const std::function<bool()>& condition, double seconds = 120);

int occurrences(const std::string& text, const std::string& part);

Arguments operator+(Arguments first, const Arguments& second);

}  // namespace swav::test
