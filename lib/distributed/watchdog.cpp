#include "distributed/watchdog.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <pthread.h>

#include "base/error.h"
#include "base/log.h"

namespace swav::dist {
namespace {

using namespace std::chrono_literals;

// Launchers kill all ranks when the first one exits. By then the verdict must have been printed.
constexpr auto time_for_verdict = 400ms;

std::chrono::nanoseconds read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Watchdog::Watchdog(const launch::Placement& placement, std::vector<std::string> processes,
                   const config::Duration& timeout, Ring ring)
    : place_(placement),
      processes_(std::move(processes)),
      timeout_(timeout),
      tick_(std::min(0.5, timeout.seconds() / 8)),
      ring_(std::move(ring)),
      prints_(placement.local_rank == 0) {
  pthread_getcpuclockid(pthread_self(), &main_thread_clock_);
  receiver_ = std::thread(&Watchdog::receive, this);
  sender_ = std::thread(&Watchdog::send, this);
  watcher_ = std::thread(&Watchdog::watch, this);
}

Watchdog::~Watchdog() {
  const Exemption exempt(*this, Idle::working_for_ranks);
  std::unique_lock lock(mutex_);
  if (beat_.kind == Heartbeat::Kind::alive) beat_.kind = Heartbeat::Kind::leaving;
  changed_.notify_all();
  lock.unlock();
  receiver_.join();
  sender_.join();
  lock.lock();
  is_done_ = true;
  changed_.notify_all();
  lock.unlock();
  watcher_.join();
}

void Watchdog::fail(int status, const std::string& message, std::chrono::seconds delay) {
  std::this_thread::sleep_for(delay);
  {
    const std::scoped_lock lock(mutex_);
    conclude(status,
             place_.rank == 0 ? message : fmt::format("{}: {}", name(place_.rank), message));
  }
  while (true) std::this_thread::sleep_for(1h);
}

void Watchdog::receive() try {
  Heartbeat received;
  while (received.kind == Heartbeat::Kind::alive) {
    ring_.receive_from_previous(std::as_writable_bytes(std::span(&received, 1)));
    const std::scoped_lock lock(mutex_);
    last_heard_ = ticks_;
    if (received.progress > beat_.progress) {
      beat_.progress = received.progress;
      last_progress_ = ticks_;
    }
    if (received.kind == Heartbeat::Kind::verdict) conclude(received.status, received.text.data());
  }
} catch (const std::exception&) {
  const std::scoped_lock lock(mutex_);
  if (beat_.kind == Heartbeat::Kind::alive) lose_previous("died, or the network to it failed");
}

void Watchdog::send() try {
  Heartbeat sent;
  while (sent.kind == Heartbeat::Kind::alive) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, tick_, [&] { return beat_.kind != Heartbeat::Kind::alive; });
    sent = beat_;
    lock.unlock();
    ring_.send_to_next(std::as_writable_bytes(std::span(&sent, 1)));
  }
} catch (const std::exception&) {
  return;  // The rank after the next one reports that.
}

void Watchdog::watch() {
  std::unique_lock lock(mutex_);
  const auto has_verdict = [&] { return beat_.kind == Heartbeat::Kind::verdict; };
  while (!changed_.wait_for(lock, tick_, [&] { return is_done_ || has_verdict(); })) tick();
  if (has_verdict()) end_process(lock);
}

void Watchdog::tick() {
  ++ticks_;
  const auto time = read_clock(main_thread_clock_);
  const bool has_run = std::exchange(main_thread_time_, time) != time;
  if (has_run || is_exempt(Idle::working_for_ranks)) {
    ++beat_.progress;
    last_ran_ = last_progress_ = ticks_;
  }
  if (is_exempt(Idle::waiting_for_ranks)) last_ran_ = ticks_;

  const double limit = std::ceil(timeout_.seconds() / tick_.count());
  const int lap = 2 * place_.size + 2;  // ticks, for news of progress to go round
  const auto is_over = [&](int64_t last, int extra = 0) {
    return static_cast<double>(ticks_ - last - extra) > limit;
  };
  const auto period = [&] { return fmt::format("for {} (distributed.timeout)", timeout_.text()); };
  if (is_over(last_heard_)) {
    lose_previous(fmt::format("has stalled: it was silent {}", period()));
  } else if (is_over(last_ran_)) {
    conclude(exit_status::failed,
             fmt::format("{} has stalled: it did nothing {}. Check its disks and its data",
                         name(place_.rank), period()));
  } else if (is_over(last_progress_, lap)) {
    conclude(exit_status::failed,
             fmt::format("all ranks have waited for one another {}", period()));
  }
}

void Watchdog::lose_previous(std::string_view how) {
  if (place_.local_rank == 1) prints_ = true;  // The lost rank would have printed for this node.
  conclude(exit_status::failed,
           fmt::format("{} {}", name((place_.rank + place_.size - 1) % place_.size), how));
}

void Watchdog::conclude(int status, const std::string& text) {
  if (beat_.kind == Heartbeat::Kind::verdict) return;
  verdict_ = text;
  beat_ = {.kind = Heartbeat::Kind::verdict, .status = status};
  text.copy(beat_.text.data(), beat_.text.size() - 1);
  changed_.notify_all();
}

void Watchdog::end_process(std::unique_lock<std::mutex>& lock) {
  const int status = beat_.status;
  // On a thread of its own, since what has stalled may be the disk that holds the log.
  if (prints_) {
    std::thread([text = verdict_] {
      log::set_status("");
      log::set_rank(0);
      log::write(log::Level::error, text);
      std::fflush(stdout);
    }).detach();
  }
  lock.unlock();
  std::this_thread::sleep_for(time_for_verdict);
  std::_Exit(status);
}

std::string Watchdog::name(int rank) const {
  return fmt::format("rank {} ({})", rank, processes_.at(rank));
}

}  // namespace swav::dist
