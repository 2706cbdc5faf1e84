#include "tools/starter/timing.h"

#include "base/log.h"
#include "base/text.h"
#include "tools/benchmark.h"
#include "tools/starter/rules.h"
#include "train/preflight.h"

namespace swav::tools {
namespace {

constexpr double share_for_work = 0.9;  // of the time; the rest starts, saves and reports

constexpr int64_t few_steps = 30;

// A first guess, which spares most machines a second timing.
constexpr double values_a_second_on_a_cpu = 2e8;
constexpr double values_a_second_on_a_gpu = 2e10;

Budget measure_budget(const StarterInputs& s, const Sizes& sizes, const Budget& guess,
                      double seconds) {
  const train::Settings settings = read_config(starter_config(s, sizes, guess));
  const dist::World alone;
  const device::Hardware hardware = device::set_up(
      settings.device, device::choose_device(settings.device.kind, {}), alone.cpus());
  const train::Job job(settings, 1);
  const Costs costs = Costs::of(s, settings);
  double rate = 0;
  train::explain_out_of_memory(job, [&] { rate = time_training(job, hardware).median; });
  log::info("{} trains on {:.1f} images a second at {} pixels", hardware.describe(), rate,
            settings.augment.largest_size());
  Budget budget{.values = share_for_work * seconds * rate * costs.student};
  if (s.teachers.empty()) return budget;

  double each = 0;  // seconds
  for (const model::Spec& spec : teacher_specs(s, settings))
    each += 1 / time_inference(model::Model(spec, hardware.device), job.images, hardware);
  log::info("its teachers look at {:.1f} a second", 1 / each);
  budget.inference = each * rate * costs.student / costs.teachers;
  return budget;
}

}  // namespace

std::string timed_config(const StarterInputs& s, double seconds) {
  log::info("timing a few steps");
  const Budget guess{seconds * (s.gpus > 0 ? values_a_second_on_a_gpu : values_a_second_on_a_cpu)};
  const Sizes first = choose_sizes(s, guess);
  Budget budget = measure_budget(s, first, guess, seconds);
  const Sizes sizes = choose_sizes(s, budget);
  if (sizes != first) budget = measure_budget(s, sizes, budget, seconds);
  std::string yaml = starter_config(s, sizes, budget);
  const train::Settings settings = read_config(yaml);
  if (const int64_t steps = train::Job(settings, 1).total_steps; steps < few_steps) {
    log::warn("{} leave room for {}, which is too few to learn from; allow more --time",
              format_seconds(seconds), count_of(steps, "step"));
  }
  return yaml;
}

}  // namespace swav::tools
