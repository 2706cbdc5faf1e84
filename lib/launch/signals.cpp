#include "launch/signals.h"

#include <array>
#include <atomic>
#include <csignal>

#include "base/error.h"

namespace swav::launch {
namespace {

constexpr std::array stop_signals = {SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGHUP, SIGXCPU};

std::atomic<bool> signalled = false;
static_assert(decltype(signalled)::is_always_lock_free);

void mask_stop_signals(int how) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : stop_signals) sigaddset(&set, number);
  pthread_sigmask(how, &set, nullptr);
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { signalled = true; };
  action.sa_flags = SA_RESTART;
  for (const int number : stop_signals) {
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    const bool is_under_nohup = number == SIGHUP && inherited.sa_handler == SIG_IGN;
    if (!is_under_nohup) sigaction(number, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
  mask_stop_signals(SIG_UNBLOCK);
}

bool stop_requested() { return signalled; }

void defer_stop_signals() { mask_stop_signals(SIG_BLOCK); }

void throw_if_stopped() {
  if (stop_requested()) throw Interrupted("stopped by a signal");
}

}  // namespace swav::launch
