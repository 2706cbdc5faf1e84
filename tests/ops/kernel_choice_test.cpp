#include "ops/kernel_choice.h"

#include <atomic>
#include <set>
#include <thread>

#include <ATen/Parallel.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "each_body.h"
#include "ops/batch_norm.h"
#include "ops/check/benchmark.h"
#include "ops/check/trials.h"
#include "ops/losses/sinkhorn.h"
#include "ops/losses/swapped_loss.h"
#include "ops/optimiser.h"
#include "tests/support/process.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

struct CpuBackend {
  ops::Backend& current = ops::backend(at::kCPU);
  ops::Backend before = current;
  int threads = at::get_num_threads();

  ~CpuBackend() {
    current = before;
    ops::force_references(false);
    at::set_num_threads(threads);
  }
};

void refuse(kernels::Context& /*context*/, const kernels::Affine& /*job*/) {
  throw std::runtime_error("no code for this card");
}

void run_small(ops::Kernel kernel) { ops::small_trials(kernel, at::kCPU).front().run(); }

}  // namespace

TEST_CASE("the self-check names kernels that are wrong, NaN or cannot run, and disables them") {
  const CpuBackend cpu;
  cpu.current.bodies->sinkhorn.assign = [](kernels::Context& context,
                                           const kernels::SinkhornInput& input, int64_t keep,
                                           float* codes) {
    kernels::cpu_bodies().sinkhorn.assign(context, input, keep, codes);
    codes[1] += 0.01F;
  };
  cpu.current.bodies->swapped_loss = [](kernels::Context& context,
                                        const kernels::SwappedLoss& job) {
    kernels::cpu_bodies().swapped_loss(context, job);
    job.gradient[1] = NAN;
  };
  cpu.current.bodies->batch_norm.affine = refuse;
  CHECK(ops::self_check(at::kCPU) ==
        std::vector<std::string>{"sinkhorn", "swapped_loss", "batch_norm"});
  CHECK_FALSE(ops::fused(ops::Kernel::sinkhorn, at::kCPU));
  CHECK(ops::fused(ops::Kernel::optimiser, at::kCPU));
  CHECK_NOTHROW(run_small(ops::Kernel::batch_norm));
}

TEST_CASE("forcing the reference implementations keeps every kernel from running") {
  const CpuBackend cpu;
  cpu.current.bodies = kernels::Bodies{};  // Null functions.
  ops::force_references(true);
  for (const ops::Kernel kernel : ops::all_kernels) CHECK_NOTHROW(run_small(kernel));
}

TEST_CASE("CPU kernels use ATen's threads, whose number changes no result") {
  const CpuBackend cpu;
  const auto results = [](int threads) {
    at::set_num_threads(threads);
    std::vector<at::Tensor> all =
        ops::batch_norm_trial({5, 32, 30, 30}, at::kFloat, true, at::kCPU).run();
    for (const ops::Kernel kernel : ops::all_kernels) {
      if (!ops::fused(kernel, at::kCPU)) continue;
      std::ranges::copy(ops::small_trials(kernel, at::kCPU).front().run(), std::back_inserter(all));
    }
    return all;
  };
  CHECK(ops::relative_difference(results(1), results(3)) == 0);

  at::set_num_threads(3);
  std::array<std::thread::id, 3> ids;
  // Each task waits for the others to start, or one quick thread could take them all.
  std::atomic<int> started = 0;
  ops::Launch(at::kCPU).parallel(3, [&](int64_t task) {
    ids.at(task) = std::this_thread::get_id();
    ++started;
    eventually([&] { return started == 3; }, 20);
  });
  CHECK(std::set(ids.begin(), ids.end()).size() == 3);
}

TEST_CASE("operations refuse tensors that their kernels would misread") {
  const at::Tensor scores = uniform({2, 3, 4}).to(at::kFloat);
  CHECK_THROWS_WITH(ops::sinkhorn(scores.to(at::kHalf), 0.05, 3, 3), ContainsSubstring("float32"));
  CHECK_THROWS_WITH(ops::sinkhorn(scores, 0.05, 3, 4), ContainsSubstring("1 to 3 rows, got 4"));
  CHECK_THROWS_WITH(ops::swapped_loss(scores, scores, {0}, 0.1), ContainsSubstring("[1, 3, 4]"));
  CHECK_THROWS_WITH(ops::swapped_loss(scores, scores, {0, 2}, 0.1), ContainsSubstring("0 to 1"));
  const at::Tensor rows = scores[0];
  CHECK_THROWS_WITH(ops::batch_norm(rows, {rows[0], rows[0].slice(0, 1)}),
                    ContainsSubstring("bias [4]"));
  CHECK_THROWS_WITH(ops::batch_norm(rows, {rows[0], rows[0]}, {}, {.slices = 2}),
                    ContainsSubstring("3 images into 2"));
  CHECK_THROWS_WITH(ops::Optimiser({{rows, rows.t().contiguous().t(), rows}}, {}),
                    ContainsSubstring("strides"));
}

TEST_CASE("the benchmark's table shows the speed-up, the bandwidth and a wrong result") {
  const ops::KernelBenchmark benchmark{
      4e9, {{"sinkhorn", "2 x 3", {0.002, 0.1}, {0.009, 0.02}, 6e6, 0.3, false}}};
  CHECK_THAT(
      ops::to_table(benchmark),
      ContainsSubstring(
          "| sinkhorn | 2 x 3 | 2.000 (10%) | 9.000 (2%) | 4.5x | 3 | 75% | DIFFERS (3e-01) |"));
}

}  // namespace swav::test
