#pragma once

#include <functional>
#include <string>
#include <vector>

#include "distributed/group.h"
#include "ops/backend.h"

// The operations' tests are compiled once and linked into three programs, which differ only in the
// implementations that they test: the CPU's and the references, CUDA's under the emulator, and
// CUDA's on a GPU.

namespace swav::test {

struct Candidate {
  std::string name;
  c10::Device device = at::kCPU;
  std::optional<kernels::Bodies> bodies;  // None for the references.
  std::string missing;                    // What this machine lacks to run it, if anything.
};

std::vector<Candidate> candidates();

// Repeats the test case that declares it, with each candidate installed and the same random seed.
class EachBody {
 public:
  EachBody();
  EachBody(const EachBody&) = delete;
  EachBody& operator=(const EachBody&) = delete;
  ~EachBody();

  c10::Device device() const { return candidate_.device; }
  bool is_reference() const { return !candidate_.bodies; }

  // A copy on the device, with the same strides, that ends where its memory does and starts
  // `offset` elements into it.
  at::Tensor place(const at::Tensor& tensor, int64_t offset = 0) const;

 private:
  Candidate candidate_;
  ops::Backend before_;
};

// Float64 on the CPU, like every expected value.
at::Tensor uniform(at::IntArrayRef sizes, double low = -1, double high = 1);

// Runs `work` on a thread for each rank, and returns the number of collectives that each made.
// Rank 1 runs the references, so the bodies must also agree on what they send. `work` may not
// assert.
int on_ranks(int ranks, const std::function<void(const dist::Group&)>& work);

}  // namespace swav::test
