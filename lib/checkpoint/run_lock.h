#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <thread>

#include "base/files.h"

namespace swav::checkpoint {

// One job's claim to a run folder, taken by its rank 0. It needs neither file locks nor clocks that
// agree: the holder keeps changing a hidden file, and a rival watches whether it still does.
class RunLock {
 public:
  static constexpr std::chrono::milliseconds default_timeout = std::chrono::seconds(20);

  // Creates the folder if need be. Throws an InputError that names a live holder, having changed
  // nothing. A dead holder is replaced at once if it ran on this host, and else after `timeout`.
  explicit RunLock(fs::path run, std::chrono::milliseconds timeout = default_timeout);
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;
  ~RunLock();

  // Throws Error if another job has taken the folder, as one may while this job is suspended. Call
  // it, from any thread, before writing there. It lists the folder, so not at every step.
  void check() const;

 private:
  bool claim(int64_t generation);
  bool owns_file() const;
  int write_beat(uint64_t beat) const;  // 0 or an errno

  fs::path run_;
  std::string signature_;  // the file's contents, up to the heartbeat
  int64_t generation_ = 0;
  int descriptor_ = -1;
  std::jthread heartbeat_;
};

}  // namespace swav::checkpoint
