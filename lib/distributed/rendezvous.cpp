#include "distributed/rendezvous.h"

#include <random>
#include <thread>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "base/error.h"
#include "base/stopwatch.h"
#include "distributed/membership.h"
#include "launch/signals.h"
#include "launch/socket.h"

// A store may outlive the ranks, and no variable tells every kind of restart from the start before.
// So rank 0 opens a numbered round, every rank adds a claim with a random token to the newest
// round, and rank 0 publishes the roll. A roll that holds a rank's token cannot be stale.
namespace swav::dist {
namespace {

using namespace std::chrono_literals;
using StorePointer = c10::intrusive_ptr<c10d::Store>;

// How long a signalled rank still waits, so that ranks which are all on their way stop together.
constexpr double seconds_after_signal = 5;
// How long a failed job's rank 0 may still serve its store when this rank has been restarted.
constexpr double seconds_of_overlap = 5;

void append(c10d::Store& store, const std::string& key, const std::string& text) {
  store.append(key, {text.begin(), text.end()});
}

class Rendezvous {
 public:
  Rendezvous(const launch::Placement& placement, const config::Duration& timeout)
      : place_(placement), timeout_(timeout) {
    std::random_device random;
    claim_ = {.rank = place_.rank,
              .size = place_.size,
              .token = fmt::format("{:08x}{:08x}", random(), random()),
              .process = launch::process_name()};
    obstacle_ = fmt::format("rank 0 did not arrive at {}:{}", place_.store.host, place_.store.port);
  }

  Meeting run() {
    if (place_.rank == 0 && !place_.store.is_launchers) {
      server_ =
          open_store(place_.store.host, launch::Socket::listen(place_.store.host, place_.store.port,
                                                               place_.size > place_.local_size)
                                            .release());
    }
    const Roll roll = wait_for([&] { return try_to_join(); });
    const std::optional<std::string> conflict = roll.conflict();
    const bool is_complete = roll.missing(place_.size).empty();
    if (server_ && (conflict || !is_complete))
      std::this_thread::sleep_for(500ms);  // Let all read it.
    if (conflict) throw InputError("{}", *conflict);
    if (!is_complete) give_up(absence_from(roll));
    confirm();

    Meeting meeting{round_, reachable_address(roll), std::vector<std::string>(place_.size)};
    for (const Claim& claim : roll.claims()) meeting.processes.at(claim.rank) = claim.process;
    return meeting;
  }

 private:
  StorePointer open_store(const std::string& host, std::optional<int> listener = {}) const {
    const auto timeout = std::chrono::duration<double>(timeout_.seconds());
    const auto store = c10::make_intrusive<c10d::TCPStore>(
        host,
        c10d::TCPStoreOptions{.port = static_cast<uint16_t>(place_.store.port),
                              .isServer = listener.has_value(),
                              .timeout = std::chrono::ceil<std::chrono::milliseconds>(timeout),
                              .masterListenFd = listener,
                              .useLibUV = false});  // Not every build of LibTorch has it.
    return c10::make_intrusive<c10d::PrefixStore>("swav/" + place_.store.job, store);
  }

  // TCPStore's own retries are slow and deaf to signals, so it gets only an address that answers.
  bool connect() {
    const std::optional<launch::Socket> probe =
        launch::Socket::connect(place_.store.host, place_.store.port);
    if (!probe) return false;
    own_address_ = probe->local_address();
    claim_.store_address = probe->remote_address();
    store_ = server_ ? server_ : open_store(claim_.store_address);
    round_number_ = 0;
    if (place_.rank == 0) store_->add("rounds", 1);
    return true;
  }

  std::optional<Roll> try_to_join() try {
    if (!store_ && !connect()) return std::nullopt;
    const int64_t newest = store_->add("rounds", 0);
    if (newest == 0) return std::nullopt;
    if (std::exchange(round_number_, newest) != newest) {
      round_ = c10::make_intrusive<c10d::PrefixStore>(std::to_string(newest), store_);
      append(*round_, "claims", claim_.line());
      in_round_.restart();
    }
    if (round_->check({"roll"})) return accept(Roll(round_->get_to_str("roll")));

    const std::string lines = round_->get_to_str("claims");
    Roll claims(lines);
    const bool is_decided = claims.missing(place_.size).empty() || claims.conflict() || is_late();
    if (!is_decided) obstacle_ = absence_from(claims);
    if (place_.rank != 0 || !is_decided) return std::nullopt;
    round_->set("roll", lines);
    return claims;
  } catch (const c10::DistError&) {
    store_.reset();  // It was that of a job which has just failed, or rank 0 has died.
    return std::nullopt;
  }

  std::optional<Roll> accept(const Roll& roll) const {
    if (roll.has(claim_)) return roll;
    if (place_.store.is_launchers || in_round_.seconds() < seconds_of_overlap) return std::nullopt;
    throw InputError(
        "rank {} is claimed twice: a job at {}:{} has started without {}. Give every node its own "
        "--node-rank, and every job its own port",
        place_.rank, place_.store.host, place_.store.port, claim_.process);
  }

  // A rank that claimed its place early may have died while the others were arriving.
  void confirm() {
    waiting_.restart();
    append(*round_, "confirmed", claim_.line());
    wait_for([&]() -> std::optional<Roll> {
      Roll confirmed(round_->get_to_str("confirmed"));
      const std::vector<int> missing = confirmed.missing(place_.size);
      if (missing.empty()) return confirmed;
      obstacle_ = name_ranks(missing) + " arrived, but did not answer again";
      return std::nullopt;
    });
  }

  std::string reachable_address(const Roll& roll) const {
    if (place_.local_size == place_.size) return launch::loopback;
    if (!launch::is_loopback(own_address_)) return own_address_;
    // On its own machine, the master's name often stands for a loopback address.
    for (const Claim& claim : roll.claims()) {
      if (!launch::is_loopback(claim.store_address)) return claim.store_address;
    }
    return own_address_;
  }

  Roll wait_for(const std::function<std::optional<Roll>()>& attempt) {
    Stopwatch since_signal;
    while (true) {
      const bool is_last_attempt = is_late();
      if (std::optional<Roll> roll = attempt()) return *roll;
      if (is_last_attempt) give_up(obstacle_);
      if (!launch::stop_requested()) since_signal.restart();
      if (since_signal.seconds() > seconds_after_signal) {
        throw Interrupted("stopped by a signal before the start: {}", obstacle_);
      }
      std::this_thread::sleep_for(10ms + place_.size * 1ms);
    }
  }

  bool is_late() const { return waiting_.seconds() > timeout_.seconds(); }

  std::string absence_from(const Roll& roll) const {
    return fmt::format("{} of {} did not arrive at {}:{}", name_ranks(roll.missing(place_.size)),
                       place_.size, place_.store.host, place_.store.port);
  }

  [[noreturn]] void give_up(const std::string& obstacle) const {
    throw Error(
        "{} within {}. Check that every node was started and can reach that address, or raise "
        "distributed.timeout",
        obstacle, timeout_.text());
  }

  const launch::Placement& place_;
  config::Duration timeout_;
  Claim claim_;
  std::string own_address_;
  std::string obstacle_;  // what to report if the time runs out now
  StorePointer server_;
  StorePointer store_;
  StorePointer round_;
  int64_t round_number_ = 0;
  Stopwatch waiting_;
  Stopwatch in_round_;
};

}  // namespace

Meeting meet(const launch::Placement& placement, const config::Duration& timeout) {
  return Rendezvous(placement, timeout).run();
}

}  // namespace swav::dist
