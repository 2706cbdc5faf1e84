#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <ctime>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "config/duration.h"
#include "launch/placement.h"

namespace swav::dist {

// Why the main thread may be idle without having stalled.
enum class Idle { waiting_for_ranks, working_for_ranks };

// Ends this process, naming the cause, when any rank dies, stalls or fails. The ranks form a ring:
// each sends the next a heartbeat every tick, and a verdict at once. A dead rank shows as a closed
// connection and a frozen one as silence; one whose main thread hangs reports itself. Nothing
// depends on rank 0 or on the store, and nothing needs the main thread, which may be inside a GPU
// call.
class Watchdog {
 public:
  // Both block, and throw when the connection is lost.
  struct Ring {
    std::function<void(std::span<std::byte>)> send_to_next;
    std::function<void(std::span<std::byte>)> receive_from_previous;
  };

  class Exemption {
   public:
    Exemption(Watchdog& watchdog, Idle reason)
        : count_(watchdog.exemptions_.at(static_cast<size_t>(reason))) {
      ++count_;
    }
    Exemption(const Exemption&) = delete;
    Exemption& operator=(const Exemption&) = delete;
    ~Exemption() { --count_; }

   private:
    std::atomic<int>& count_;
  };

  // Watches the calling thread. `processes` describes each rank.
  Watchdog(const launch::Placement& placement, std::vector<std::string> processes,
           const config::Duration& timeout, Ring ring);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  // Returns once the previous rank is leaving too.
  ~Watchdog();

  // Ends the job with `status`, unless a cause turns up within `delay` that explains this one.
  [[noreturn]] void fail(int status, const std::string& message, std::chrono::seconds delay);

 private:
  struct Heartbeat {
    enum class Kind : int32_t { alive, leaving, verdict };
    Kind kind = Kind::alive;
    int32_t status = 0;
    int64_t progress = 0;  // grows for as long as any rank does something other than wait
    std::array<char, 4080> text{};
  };

  void receive();
  void send();
  void watch();
  void tick();
  void conclude(int status, const std::string& text);
  void lose_previous(std::string_view how);
  [[noreturn]] void end_process(std::unique_lock<std::mutex>& lock);
  bool is_exempt(Idle reason) const { return exemptions_.at(static_cast<size_t>(reason)) > 0; }
  std::string name(int rank) const;

  launch::Placement place_;
  std::vector<std::string> processes_;
  config::Duration timeout_;
  std::chrono::duration<double> tick_;
  Ring ring_;
  clockid_t main_thread_clock_{};
  std::array<std::atomic<int>, 2> exemptions_{};

  std::mutex mutex_;
  std::condition_variable changed_;
  Heartbeat beat_;  // what to tell the next rank
  std::string verdict_;
  bool prints_;
  bool is_done_ = false;
  // Time is counted in ticks, so that suspending the whole job does not look like a stall.
  int64_t ticks_ = 0;
  int64_t last_heard_ = 0;
  int64_t last_ran_ = 0;
  int64_t last_progress_ = 0;
  std::chrono::nanoseconds main_thread_time_{};

  std::thread receiver_;
  std::thread sender_;
  std::thread watcher_;
};

}  // namespace swav::dist
