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

// A store may outlive the ranks, and no environment variable identifies every kind of restart. So
// rank 0 opens a numbered round, every rank adds a claim with a random token to the newest round,
// and rank 0 publishes the membership, which cannot be stale if it holds a rank's token.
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

class Handshake {
 public:
  Handshake(const launch::Placement& placement, const config::Duration& timeout)
      : place_(placement), timeout_(timeout) {
    std::random_device random;
    claim_ = {.rank = place_.rank,
              .size = place_.size,
              .token = fmt::format("{:08x}{:08x}", random(), random()),
              .process = launch::process_name()};
    problem_ = fmt::format("rank 0 did not arrive at {}:{}", place_.store.host, place_.store.port);
  }

  Rendezvous run() {
    if (place_.rank == 0 && !place_.store.is_external) {
      server_ =
          open_store(place_.store.host, launch::Socket::listen(place_.store.host, place_.store.port,
                                                               place_.size > place_.local_size)
                                            .release());
    }
    const Membership members = wait_for([&] { return try_to_join(); });
    const std::optional<std::string> conflict = members.conflict();
    const bool is_complete = members.missing(place_.size).empty();
    if (server_ && (conflict || !is_complete))
      std::this_thread::sleep_for(500ms);  // Let all read it.
    if (conflict) throw InputError("{}", *conflict);
    if (!is_complete) give_up(absence_from(members));
    confirm();

    Rendezvous result{round_, reachable_address(members), std::vector<std::string>(place_.size)};
    for (const Claim& claim : members.claims()) result.processes.at(claim.rank) = claim.process;
    return result;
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

  // TCPStore's own retries are slow and ignore signals, so it gets only an address that answers.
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

  std::optional<Membership> try_to_join() try {
    if (!store_ && !connect()) return std::nullopt;
    const int64_t newest = store_->add("rounds", 0);
    if (newest == 0) return std::nullopt;
    if (std::exchange(round_number_, newest) != newest) {
      round_ = c10::make_intrusive<c10d::PrefixStore>(std::to_string(newest), store_);
      append(*round_, "claims", claim_.line());
      in_round_.restart();
    }
    if (round_->check({"members"})) return accept(Membership(round_->get_to_str("members")));

    const std::string lines = round_->get_to_str("claims");
    Membership claims(lines);
    const bool is_decided = claims.missing(place_.size).empty() || claims.conflict() || is_late();
    if (!is_decided) problem_ = absence_from(claims);
    if (place_.rank != 0 || !is_decided) return std::nullopt;
    round_->set("members", lines);
    return claims;
  } catch (const c10::DistError&) {
    store_.reset();  // It was that of a job which has just failed, or rank 0 has died.
    return std::nullopt;
  }

  std::optional<Membership> accept(const Membership& members) const {
    if (members.has(claim_)) return members;
    if (place_.store.is_external || in_round_.seconds() < seconds_of_overlap) return std::nullopt;
    throw InputError(
        "rank {} is claimed twice: a job at {}:{} has started without {}. Give every node its own "
        "--node-rank, and every job its own port",
        place_.rank, place_.store.host, place_.store.port, claim_.process);
  }

  // A rank that claimed its place early may have died while the others were arriving.
  void confirm() {
    waiting_.restart();
    append(*round_, "confirmed", claim_.line());
    wait_for([&]() -> std::optional<Membership> {
      Membership confirmed(round_->get_to_str("confirmed"));
      const std::vector<int> missing = confirmed.missing(place_.size);
      if (missing.empty()) return confirmed;
      problem_ = name_ranks(missing) + " arrived, but did not answer again";
      return std::nullopt;
    });
  }

  std::string reachable_address(const Membership& members) const {
    if (place_.local_size == place_.size) return launch::loopback;
    if (!launch::is_loopback(own_address_)) return own_address_;
    // On its own machine, the master's name often stands for a loopback address.
    for (const Claim& claim : members.claims()) {
      if (!launch::is_loopback(claim.store_address)) return claim.store_address;
    }
    return own_address_;
  }

  Membership wait_for(const std::function<std::optional<Membership>()>& attempt) {
    Stopwatch since_signal;
    while (true) {
      const bool is_last_attempt = is_late();
      if (std::optional<Membership> members = attempt()) return *members;
      if (is_last_attempt) give_up(problem_);
      if (!launch::stop_requested()) since_signal.restart();
      if (since_signal.seconds() > seconds_after_signal) {
        throw Interrupted("stopped by a signal before the start: {}", problem_);
      }
      std::this_thread::sleep_for(10ms + place_.size * 1ms);
    }
  }

  bool is_late() const { return waiting_.seconds() > timeout_.seconds(); }

  std::string absence_from(const Membership& members) const {
    return fmt::format("{} of {} did not arrive at {}:{}", name_ranks(members.missing(place_.size)),
                       place_.size, place_.store.host, place_.store.port);
  }

  [[noreturn]] void give_up(const std::string& problem) const {
    throw Error(
        "{} within {}. Check that every node was started and can reach that address, or raise "
        "distributed.timeout",
        problem, timeout_.text());
  }

  const launch::Placement& place_;
  config::Duration timeout_;
  Claim claim_;
  std::string own_address_;
  std::string problem_;  // what to report if the time runs out now
  StorePointer server_;
  StorePointer store_;
  StorePointer round_;
  int64_t round_number_ = 0;
  Stopwatch waiting_;
  Stopwatch in_round_;
};

}  // namespace

Rendezvous rendezvous(const launch::Placement& placement, const config::Duration& timeout) {
  return Handshake(placement, timeout).run();
}

}  // namespace swav::dist
