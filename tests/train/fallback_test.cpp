#include <cmath>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "base/log.h"
#include "ops/backend.h"
#include "tests/support/in_process.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {
namespace {

template <typename Job>
void refuse_launch(kernels::Context& /*context*/, const Job& /*job*/) {
  throw std::runtime_error("no kernel image is available");
}

// It gives a convolution that leaves the filter's gradient at zero.
const kernels::Convolver* choose_wrongly(const kernels::Convolution& shape, kernels::Type type,
                                         bool goes_backward) {
  static std::map<const kernels::Convolver*, kernels::Convolver> spoilt;
  const kernels::Convolver* sound = kernels::choose_convolver(shape, type, goes_backward);
  if (!sound) return nullptr;
  kernels::Convolver& own = spoilt.try_emplace(sound, *sound).first->second;
  own.gradient_parts = [](const kernels::Convolution&) { return int64_t{1}; };
  own.filter_gradient = [](kernels::Context&, const kernels::Convolution& of, const void*,
                           const void*, float* parts) { std::fill_n(parts, of.weights(), 0); };
  return &own;
}

// Breaks the kernel, by a wrong result or a failed launch. Returns the keys of a run that uses it.
Arguments spoil(ops::Kernel kernel, kernels::Bodies& bodies, const TinyRun& tiny) {
  switch (kernel) {
    case ops::Kernel::sinkhorn:
      bodies.sinkhorn.assign = [](kernels::Context& context, const kernels::SinkhornInput& input,
                                  int64_t keep, float* codes) {
        kernels::cpu_bodies().sinkhorn.assign(context, input, keep, codes);
        codes[1] += 0.5F;
      };
      return {};
    case ops::Kernel::swapped_loss:
      bodies.swapped_loss = [](kernels::Context& context, const kernels::SwappedLoss& job) {
        kernels::cpu_bodies().swapped_loss(context, job);
        job.gradient[1] = NAN;
      };
      return {};
    case ops::Kernel::optimiser:
      bodies.optimiser.update = [](kernels::Context&, const kernels::OptimiserStep&) {};
      return {};
    case ops::Kernel::batch_norm:
      bodies.batch_norm.affine = refuse_launch;
      return {};
    case ops::Kernel::normalise:
      bodies.normalise = refuse_launch;
      return {};
    case ops::Kernel::pixel_loss:
      bodies.pixel_loss = [](kernels::Context& context, const kernels::PixelLoss& job) {
        kernels::cpu_bodies().pixel_loss(context, job);
        job.losses[0] *= 2;
      };
      return TinyTask(tiny, "light").arguments;
    case ops::Kernel::convolution:
      if (!kernels::choose_convolver({1, 1, 1, 16, 16, 1, 1}, kernels::Type::float32, true))
        SKIP("it needs AVX2");
      bodies.convolver = choose_wrongly;
      return {"model.width=16"};
    case ops::Kernel::attention:
      bodies.attention.forward = refuse_launch;
      return tiny_variant("vit");
    case ops::Kernel::add_norm:
      break;
  }
  bodies.add_norm.forward = refuse_launch;
  return tiny_variant("vit");
}

}  // namespace

TEST_CASE("a run with a broken kernel says so once, and goes on with its reference") {
  const ops::Kernel kernel = GENERATE(from_range(ops::all_kernels));
  CAPTURE(ops::name_of(kernel));
  const TinyRun tiny;
  kernels::Bodies bodies = kernels::cpu_bodies();
  const Arguments arguments = spoil(kernel, bodies, tiny) + Arguments{"train.length=2steps"};
  const ops::Backend before = std::exchange(ops::backend(at::kCPU), {.bodies = bodies});
  log::copy_to(tiny / "before.log");  // Until the run has its own, an earlier run's would get it.
  const fs::path run = train_on(at::kCPU, tiny, "broken", arguments);
  device::set_up({}, at::kCPU, 1);  // as for the report
  ops::backend(at::kCPU) = before;

  const std::string said = read_file(tiny / "before.log") + read_file(run / "train.log");
  CAPTURE(said);
  CHECK(occurrences(said, fmt::format("run instead: {}.", ops::name_of(kernel))) == 1);
  CHECK(largest_difference(column(run, "loss"), column(tiny.train("sound", arguments), "loss")) <
        1e-3);
}

}  // namespace swav::test
