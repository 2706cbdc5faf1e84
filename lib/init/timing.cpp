#include "init/timing.h"

#include "base/log.h"
#include "train/benchmark.h"
#include "train/checks/memory_check.h"

namespace swav::init {
namespace {

constexpr double share_for_work = 0.9;  // of the time; the rest starts, saves and reports

// What several GPUs are taken to keep of their speed, since only one is timed.
constexpr double scaling_efficiency = 0.9;

// A first guess, which spares most machines a second timing.
constexpr double values_a_second_on_a_cpu = 2e8;
constexpr double values_a_second_on_a_gpu = 2e10;

Budget measure_budget(const Inputs& s, const Sizes& sizes, const Budget& guess, double seconds) {
  train::Settings settings = read_config(write_config(s, sizes, guess));
  settings.batch_size = s.share_of(settings.batch_size);
  const dist::World alone;
  const device::Hardware hardware =
      device::set_up(settings.device, device::choose_device(settings.device.kind, {}),
                     std::max(alone.cpus() / s.devices(), 1));
  train::Job job(settings, 1);
  if (!settings.micro_batch) {
    job.micro_batch =
        choose_micro_batch(s, job, train::Objective(job, alone, at::kMeta), job.micro_batch)
            .value_or(job.micro_batch);
  }
  const Costs costs = Costs::of(s, settings);
  double rate = 0;
  train::run_within_memory(job, alone, hardware,
                           [&] { rate = train::time_training(job, hardware).median; });
  log::info("{} trains on {:.1f} images a second at {} pixels", hardware.text(), rate,
            settings.augment.largest_size());
  Budget budget{.values = values_within(s, seconds, rate, costs.student)};
  if (s.teachers.empty()) return budget;

  double each = 0;  // seconds
  for (const model::Spec& spec : teacher_specs(s, settings))
    each += 1 / train::time_inference(model::Model(spec, hardware.device), job.images, hardware);
  log::info("its teachers look at {:.1f} a second", 1 / each);
  budget.inference = each * rate * costs.student / costs.teachers;
  return budget;
}

}  // namespace

double values_within(const Inputs& s, double seconds, double rate, double cost) {
  return share_for_work * seconds * rate * cost * (s.gpus > 1 ? scaling_efficiency * s.gpus : 1);
}

TimedPlan time_plan(const Inputs& s, double seconds) {
  log::info("timing a few steps");
  const Budget guess{seconds *
                     (s.gpus > 0 ? s.gpus * values_a_second_on_a_gpu : values_a_second_on_a_cpu)};
  const Sizes first = choose_sizes(s, guess);
  const Budget budget = measure_budget(s, first, guess, seconds);
  const Sizes sizes = choose_sizes(s, budget);
  return {sizes, sizes == first ? budget : measure_budget(s, sizes, budget, seconds)};
}

}  // namespace swav::init
