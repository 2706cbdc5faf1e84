#include "distributed/world.h"

#include <algorithm>
#include <exception>
#include <span>

#include <ATen/ops/from_blob.h>

#include "base/error.h"
#include "base/hash.h"
#include "distributed/membership.h"
#include "distributed/network.h"
#include "launch/cpus.h"
#include "launch/signals.h"

namespace swav::dist {
namespace {

// An exception in a form that can travel between ranks.
struct Failure {
  enum class Kind : int64_t { none, error, input_error, interrupted, outage, unavailable };
  Kind kind = Kind::none;
  std::string message;

  static Failure of(const std::exception_ptr& exception) try {
    if (exception) std::rethrow_exception(exception);
    return {};
  } catch (const Interrupted& error) {
    return {Kind::interrupted, error.what()};
  } catch (const Unavailable& error) {
    return {Kind::unavailable, error.what()};
  } catch (const Outage& error) {
    return {Kind::outage, error.what()};
  } catch (const InputError& error) {
    return {Kind::input_error, error.what()};
  } catch (const c10::Error& error) {
    return {Kind::error, error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return {Kind::error, error.what()};
  }

  [[noreturn]] void raise() const {
    if (kind == Kind::interrupted) throw Interrupted("{}", message);
    if (kind == Kind::unavailable) throw Unavailable("{}", message);
    if (kind == Kind::outage) throw Outage("{}", message);
    if (kind == Kind::input_error) throw InputError("{}", message);
    throw Error("{}", message);
  }
};

std::exception_ptr attempt(const std::function<void()>& work) try {
  work();
  return nullptr;
} catch (...) {
  return std::current_exception();
}

std::string first_difference(const std::string& usual, int usual_rank, const std::string& odd,
                             int odd_rank) {
  const auto at = static_cast<size_t>(std::ranges::mismatch(usual, odd).in1 - usual.begin());
  const size_t start = at == 0 ? 0 : usual.rfind('\n', at - 1) + 1;
  const auto line = [&](const std::string& text) -> std::string {
    if (start == text.size()) return "nothing";
    return fmt::format("'{}'", text.substr(start, text.find('\n', start) - start));
  };
  return fmt::format("at line {}, rank {} has {} and rank {} has {}",
                     1 + std::count(usual.begin(), usual.begin() + start, '\n'), odd_rank,
                     line(odd), usual_rank, line(usual));
}

void require_own_gpus(const std::vector<std::string>& gpus) {
  for (auto gpu = gpus.begin(); gpu != gpus.end(); ++gpu) {
    const auto first = std::find(gpus.begin(), gpu, *gpu);
    if (first == gpu || gpu->empty()) continue;
    throw InputError(
        "ranks {} and {} are on the same GPU. Start no more ranks on a node than it has GPUs, as "
        "--nproc auto does",
        first - gpus.begin(), gpu - gpus.begin());
  }
}

}  // namespace

World::World(const launch::Placement& placement, const Options& options, at::Device device)
    : rank_(placement.rank), size_(placement.size), local_size_(placement.local_size) {
  if (placement.size == 1 && !options.connect_alone) {
    cpus_ = launch::usable_cpus();
    return;
  }
  network_ = Network::join(placement, options.timeout, device);
  host_ = &network_->host();
  end_job_on(attempt([&] {
    const launch::CpuAllowance own = launch::CpuAllowance::of_this_process();
    std::vector<launch::CpuAllowance> allowances;
    for (const std::string& text : gather_text(own.text())) {
      allowances.push_back(launch::CpuAllowance::parse(text));
    }
    cpus_ = own.share_among(allowances);

    require_same("kind of device", c10::DeviceTypeName(device.type(), /*lower_case=*/true));
    require_own_gpus(gather_text(network_->gpu()));
    all_ = device.is_cpu() ? host_ : &network_->on_device("all", size());
    gradients_ = &network_->on_device("gradients", size());
  }));
}

World::~World() = default;

void World::run(const std::function<void()>& work) {
  const std::exception_ptr exception = attempt(work);
  end_job_on(exception);
  if (exception) std::rethrow_exception(exception);
}

void World::end_job_on(const std::exception_ptr& exception) const {
  const Failure failure = Failure::of(exception);
  if (!network_ || !exception || failure.kind == Failure::Kind::interrupted) return;
  int status = exit_status::failed;
  if (failure.kind == Failure::Kind::input_error) status = exit_status::bad_input;
  if (failure.kind == Failure::Kind::unavailable) status = exit_status::stopped;
  // Most errors strike every rank alike, and then rank 0's report is the only one.
  network_->watchdog().fail(status, failure.message, std::chrono::seconds(is_lead() ? 0 : 1));
}

const Group& World::neighbours(int count) const {
  if (count < 1 || size() % count != 0) {
    throw InputError("{} ranks cannot be divided into groups of {}", size(), count);
  }
  if (count == size()) return all();
  return count == 1 ? alone() : network_->on_device("neighbours", count);
}

std::vector<std::string> World::gather_text(std::string_view text) const {
  auto length = std::ssize(text);
  const at::Tensor lengths = host().gather(at::from_blob(&length, {1}, at::kLong));
  const std::span<const int64_t> sizes(lengths.const_data_ptr<int64_t>(), size());
  const int64_t longest = std::ranges::max(sizes);
  std::string padded(text);
  padded.resize(longest);
  const at::Tensor bytes = host().gather(at::from_blob(padded.data(), {longest}, at::kByte));
  const std::string_view rows(static_cast<const char*>(bytes.const_data_ptr()), bytes.numel());
  std::vector<std::string> texts(size());
  for (int rank = 0; rank < size(); ++rank) texts[rank] = rows.substr(rank * longest, sizes[rank]);
  return texts;
}

void World::require_same(std::string_view what, std::string_view text) const {
  if (!network_) return;
  const std::vector<std::string> hashes = gather_text(std::to_string(hash(text)));
  const auto usual = std::ranges::max_element(
      hashes, {}, [&](const std::string& value) { return std::ranges::count(hashes, value); });
  std::vector<int> odd;
  for (int rank = 0; rank < size(); ++rank) {
    if (hashes[rank] != *usual) odd.push_back(rank);
  }
  if (odd.empty()) return;
  const int usual_rank = static_cast<int>(usual - hashes.begin());
  const std::string usual_text = text_of_rank(host(), usual_rank, text);
  const std::string odd_text = text_of_rank(host(), odd.front(), text);
  throw InputError("the {0} of {1} differs: {2}. Every rank must have the same {0}", what,
                   name_ranks(odd),
                   first_difference(usual_text, usual_rank, odd_text, odd.front()));
}

void World::on_lead(const std::function<void()>& work) const {
  if (!network_) {
    work();
    return;
  }
  std::exception_ptr exception;
  if (is_lead()) {
    const Watchdog::Exemption exempt(network_->watchdog(), Idle::working_for_ranks);
    exception = attempt(work);
  }
  Failure failure = Failure::of(exception);
  host().broadcast(at::from_blob(&failure.kind, {1}, at::kLong), 0);
  if (failure.kind == Failure::Kind::none) return;
  failure.message = text_of_rank(host(), 0, failure.message);
  if (exception) std::rethrow_exception(exception);
  failure.raise();
}

void World::sharing_outages(const std::function<void()>& work) const {
  Failure own;
  try {
    work();
  } catch (const Outage&) {
    own = Failure::of(std::current_exception());
  }
  const auto kind = static_cast<Failure::Kind>(agree({static_cast<int64_t>(own.kind)}).front());
  if (kind == Failure::Kind::none) return;
  Failure{kind, std::ranges::max(gather_text(own.kind == kind ? own.message : ""))}.raise();
}

std::vector<int64_t> World::agree(std::vector<int64_t> values) const {
  if (!network_) return values;
  const at::Tensor all = host().gather(at::from_blob(values.data(), std::ssize(values), at::kLong));
  const auto rows = all.accessor<int64_t, 2>();
  for (int rank = 0; rank < size(); ++rank) {
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = std::max(values[i], rows[rank][i]);
  }
  return values;
}

void World::throw_if_stopped() const {
  if (agree({launch::stop_requested()}).front()) throw Interrupted("stopped by a signal");
}

}  // namespace swav::dist
