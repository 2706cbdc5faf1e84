#include "tests/emulator/simt.h"

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include <catch2/catch_get_random_seed.hpp>

#include "tests/emulator/place.h"

namespace swav::test::simt {
namespace {

constexpr int warp_size = 32;
constexpr int most_threads = 1024;

struct Fiber {
  std::vector<char> stack = std::vector<char>(size_t{128} << 10);
  Place place;
  // Alternating between two lets a lane offer again before its partner has read.
  std::array<float, 2> offers{};
  int exchanges = 0;
};

class Machine {
 public:
  void run(Extent blocks, int threads, const std::function<void()>& kernel) {
    const std::scoped_lock lock(mutex_);
    kernel_ = &kernel;
    threads_ = threads;
    gridDim = blocks;
    while (std::ssize(fibers_) < threads) add_fiber();
    std::vector<unsigned> order(size_t{blocks.x} * blocks.y * blocks.z);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    for (const unsigned block : order) {
      blockIdx = Extent(block % blocks.x, block / blocks.x % blocks.y, block / blocks.x / blocks.y);
      run_block();
    }
  }

  void wait_for_block() { wait(at_barrier_, 0, threads_); }

  float exchange_in_warp(float value, int distance) {
    const int thread = current_;
    const int side = fibers_[thread].exchanges++ % 2;
    fibers_[thread].offers.at(side) = value;
    wait(at_exchange_.at(thread / warp_size), thread - thread % warp_size, warp_size);
    return fibers_[thread ^ distance].offers.at(side);
  }

 private:
  // Every fiber runs this for ever: one kernel call each time that it is released afresh.
  static void serve();

  void add_fiber() {
    current_ = static_cast<int>(fibers_.size());
    scheduler_.leave_for(serve, fibers_.emplace_back().stack);
  }

  void run_block() {
    finished_ = at_barrier_ = 0;
    at_exchange_ = {};
    for (Fiber& fiber : fibers_) fiber.exchanges = 0;
    release(0, threads_);
    while (!ready_.empty()) {
      current_ = ready_.back();
      ready_.pop_back();
      threadIdx = Extent(current_, 0, 0);
      scheduler_.leave_for(fibers_[current_].place);
    }
    if (finished_ == threads_) return;
    fibers_.clear();
    throw std::runtime_error("some threads of a block never reached a barrier or a shuffle");
  }

  // The threads released last run first.
  void release(int first, int count) {
    for (int thread = first; thread < first + count; ++thread) ready_.push_back(thread);
    std::shuffle(ready_.end() - count, ready_.end(), random_);
  }

  void wait(int& waiting, int first, int count) {
    if (++waiting == count) {
      waiting = 0;
      release(first, count);
    }
    fibers_[current_].place.leave_for(scheduler_);
  }

  std::mutex mutex_;
  std::minstd_rand random_{Catch::getSeed()};
  const std::function<void()>* kernel_ = nullptr;
  std::deque<Fiber> fibers_;
  Place scheduler_;
  std::vector<int> ready_;
  std::array<int, most_threads / warp_size> at_exchange_{};
  int at_barrier_ = 0;
  int finished_ = 0;
  int threads_ = 0;
  int current_ = 0;
};

Machine& machine() {
  static Machine only;
  return only;
}

void Machine::serve() {
  Machine& self = machine();
  for (;;) {
    self.fibers_[self.current_].place.leave_for(self.scheduler_);
    (*self.kernel_)();
    ++self.finished_;
  }
}

}  // namespace

void run(Extent blocks, int threads, const std::function<void()>& kernel) {
  const auto within = [](unsigned count, unsigned most) { return count > 0 && count <= most; };
  if (!within(blocks.x, 0x7fffffff) || !within(blocks.y, 65535) || !within(blocks.z, 65535) ||
      !within(threads, most_threads)) {
    throw std::runtime_error("invalid launch geometry");
  }
  if (dry_launches) {
    ++*dry_launches;
  } else {
    ++launches;
    machine().run(blocks, threads, kernel);
  }
}

void wait_for_block() { machine().wait_for_block(); }

float exchange_in_warp(float value, int distance) {
  return machine().exchange_in_warp(value, distance);
}

}  // namespace swav::test::simt
