#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <c10/core/Device.h>

#include "distributed/group.h"
#include "distributed/options.h"
#include "launch/placement.h"

namespace swav::dist {

class Network;

// All the ranks of a job. Every rank makes the same calls in the same order, from the thread that
// built it. With one rank it opens nothing, starts no thread and takes any device, unless the
// options say connect_alone.
//
// When one of several ranks dies, stalls or fails, a watchdog ends every process with a message
// that names it, wherever their main threads are. A rank has stalled when its main thread has not
// run at all for the timeout; slow work is waited for.
class World {
 public:
  // Waits for the other ranks. Throws if one is missing or duplicated, and ends the job if two
  // share a GPU.
  explicit World(const launch::Placement& placement = {}, const Options& options = {},
                 at::Device device = at::kCPU);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  // Put all use of the world inside `work`. It may return or throw Interrupted, on all ranks or
  // none; the destructor then waits for the others. With several ranks any other exception does not
  // come back: the others are told, the message is printed once a node however many ranks threw it,
  // and every process exits with status 2 for an InputError, else 1.
  void run(const std::function<void()>& work);

  int rank() const { return rank_; }
  int size() const { return size_; }
  int local_size() const { return local_size_; }  // the ranks on this machine
  bool is_lead() const { return rank() == 0; }

  // This rank's part of the CPUs in its affinity mask and cgroup quota.
  int cpus() const { return cpus_; }

  const Group& all() const { return *all_; }    // for tensors on the device
  const Group& host() const { return *host_; }  // for tensors on the CPU; never waits for a GPU
  const Channel& gradients() const { return *gradients_; }  // for GradientAverager

  // The `count` consecutive ranks that include this one, on the device. `count` divides size(). The
  // first call for a count connects the groups.
  const Group& neighbours(int count) const;

  // Every rank's `text`, in rank order.
  std::vector<std::string> gather_text(std::string_view text) const;

  // Throws InputError on all ranks unless they have the same `text`, naming those that differ and
  // the first line that does. `what` is a noun such as "config". Equal texts cost only their hash.
  void require_same(std::string_view what, std::string_view text) const;

  // Runs `work`, which makes no collective call, on rank 0 while the others wait however long it
  // takes. What it throws is thrown on every rank, as the same kind of Error.
  void on_lead(const std::function<void()>& work) const;

  // Runs `work`, which makes no collective call, on every rank. An Outage on any is thrown on all,
  // so that they can still save together.
  void sharing_outages(const std::function<void()>& work) const;

  // An all-reduce with the maximum, in one small collective on the CPU.
  std::vector<int64_t> agree(std::vector<int64_t> values) const;

  // For long work between steps: throws Interrupted on all ranks if any has had a stop signal.
  void throw_if_stopped() const;

 private:
  void end_job_on(const std::exception_ptr& exception) const;

  int rank_;
  int size_;
  int local_size_;
  std::unique_ptr<Network> network_;  // null for one rank
  Channel lone_rank_;
  const Channel* all_ = &lone_rank_;
  const Channel* host_ = &lone_rank_;
  const Channel* gradients_ = &lone_rank_;
  int cpus_ = 1;
};

}  // namespace swav::dist
