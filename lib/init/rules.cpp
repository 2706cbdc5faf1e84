#include "init/rules.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "init/optimiser.h"
#include "train/checks/footprint.h"

namespace swav::init {
namespace {

constexpr double values_for_a_cpu = 5e10;  // some minutes
constexpr double largest_batch = 4096;     // the paper's

// Shares of the budget.
constexpr double for_larger_teachers = 0.2;
constexpr double most_for_teachers = 0.35;
constexpr double most_for_scoring = 0.15;
constexpr double for_validation = 0.05;

constexpr int64_t least_sample = 256;
constexpr int64_t scorings = 4;  // besides the one before the first step

// The crops that a student must have time for at a size, or else it takes a smaller one.
constexpr double crops_to_continue = 2'000;
constexpr double epochs_to_adapt = 25;
constexpr std::array crops_to_adapt = {25'000.0, 100'000.0};  // the least and the most

// A run that has no time for these epochs does better on more steps with crops of half the size.
constexpr int64_t few_epochs = 20;
constexpr int least_size_to_halve = 32;
constexpr double halved_share = 0.9;     // of the steps
constexpr double halved_cost = 1.0 / 3;  // of a step at full size

double limit_of(const Inputs& s, const Budget& budget) {
  return budget.values.value_or(s.gpus > 0 ? std::numeric_limits<double>::infinity()
                                           : values_for_a_cpu);
}

// A task is scored on whole images, of which a crop shows only a part.
double validation_cost(const Inputs& s, const Budget& budget, const train::Settings& settings,
                       const Costs& costs) {
  return budget.inference * s.labelled_count * costs.student /
         settings.augment.crops.front().scale[1] * (s.is_dense() ? 2 : 1);
}

int64_t validations(const Inputs& s, const Budget& budget, const train::Settings& settings,
                    const Costs& costs) {
  const double fitting = for_validation * limit_of(s, budget) /
                         std::max(validation_cost(s, budget, settings, costs), 1.0);
  return static_cast<int64_t>(std::clamp(fitting, 1.0, 10.0));
}

// How the budget is spent before the steps.
struct Spending {
  int64_t images;
  int64_t scored;
  int orientations = 1;
  double left;
};

Spending spend(const Inputs& s, const Budget& budget, const config::Builder& config,
               const train::Settings& settings, const Costs& costs) {
  const double limit = limit_of(s, budget);
  const auto what_fits = [&](int64_t count, double share, double cost) {
    const double most = std::max<double>(share * limit / cost, least_sample);
    return static_cast<int64_t>(std::min<double>(count, most));
  };
  const double teachers = budget.inference * costs.teachers;
  const double scoring =
      teachers + budget.inference * (costs.initial + (scorings + 1) * costs.scoring);
  Spending spent{.images = what_fits(s.count, most_for_teachers, teachers),
                 .scored = what_fits(s.labelled_count, most_for_scoring, scoring)};
  if (settings.knn && settings.knn->sample)
    spent.scored = std::min(s.labelled_count, *settings.knn->sample);
  if (s.task()) spent.scored = 0;
  if (settings.data.sample) spent.images = std::min(s.count, *settings.data.sample);
  while (spent.orientations < (s.request.is_any_way_up ? 8 : 2) &&
         2 * spent.orientations * teachers * spent.images < for_larger_teachers * limit)
    spent.orientations *= 2;
  if (config.given("method.turns"))
    spent.orientations = std::stoi(settings.config.value("method.turns"));
  spent.left = limit - spent.orientations * teachers * spent.images - scoring * spent.scored;
  if (s.task())
    spent.left -=
        validations(s, budget, settings, costs) * validation_cost(s, budget, settings, costs);
  return spent;
}

int64_t power_of_two_below(double value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max(value, 1.0))));
}

// Several steps an epoch, and on a CPU, where a large batch is no faster, enough steps in all. Each
// GPU gets a batch of its own.
int64_t choose_batch(const Inputs& s, int64_t images, double cost) {
  const int devices = images >= s.gpus ? s.devices() : 1;
  double wanted = std::min({images / 4.0 / devices, 256.0, largest_batch / devices});
  if (s.task()) {
    wanted = std::min(wanted, (s.is_dense() ? 8.0 : 32.0) * (s.gpus > 0 ? 4 : 1));
  } else if (s.gpus == 0) {
    const double for_distilling = s.needs_low_lr ? 32 : 64;
    wanted = std::min(wanted, s.teachers.empty() ? std::max(values_for_a_cpu / cost / 1000, 32.0)
                                                 : for_distilling);
  }
  const double least = !s.task() ? 16 : 8;
  return devices * power_of_two_below(std::min(std::max(wanted, least), 1.0 * images / devices));
}

int64_t choose_steps(const Inputs& s, const Budget& budget, const Plan& plan, double fitting) {
  if (budget.values) return std::max<int64_t>(std::llround(fitting), 1);
  int64_t epochs = s.gpus > 0 && !s.initial ? 200 : 100;
  if (s.needs_low_lr) epochs = 30;
  const int64_t useful = std::max<int64_t>(epochs * plan.steps_per_epoch, s.gpus > 0 ? 1000 : 400);
  return static_cast<int64_t>(std::clamp<double>(fitting, 100, useful));
}

void propose_length(config::Builder& config, const Inputs& s, const train::Settings& settings,
                    Plan& plan) {
  if (config.given("train.length")) {
    plan.steps = std::max<int64_t>(settings.length.steps(plan.steps_per_epoch), 1);
    return;
  }
  const bool starts_small = plan.is_quick && !s.learns_textures() && !s.task() &&
                            !config.mentions("augment.start_small") &&
                            settings.augment.largest_size() >= least_size_to_halve &&
                            plan.steps < few_epochs * plan.steps_per_epoch && s.teachers.empty();
  if (starts_small)
    plan.steps = std::llround(plan.steps / (halved_share * halved_cost + 1 - halved_share));
  if (plan.steps >= 10 * plan.steps_per_epoch) plan.steps -= plan.steps % plan.steps_per_epoch;
  if (!starts_small) return;
  config.set(
      "augment.start_small",
      fmt::format("{{factor: 0.5, until: {} steps}}", std::llround(halved_share * plan.steps)),
      "more steps in the same time");
}

void propose_training(config::Builder& config, const Plan& plan, const Budget& budget) {
  config.set("train.batch_size", plan.batch);
  if (budget.micro_batch)
    config.set("train.micro_batch", *budget.micro_batch, "what fits in memory");
  const bool is_whole = plan.steps % plan.steps_per_epoch == 0;
  const int64_t epochs = plan.steps / plan.steps_per_epoch;
  config.set("train.length", (is_whole ? config::epochs(epochs) : config::steps(plan.steps)).text(),
             "a finished run can be extended");
  if (plan.steps < 1000) config.set("train.log_every", plan.steps < 200 ? "5 steps" : "20 steps");
}

void propose_scoring(config::Builder& config, const Inputs& s, const Plan& plan, int64_t scored) {
  if (!s.request.labelled) return;
  if (scored < s.labelled_count) config.set("monitor.knn.sample", scored);
  config.set_steps("monitor.knn.every", (plan.steps + scorings - 1) / scorings);
}

// The sides at which a dense task's model may see a whole image, the largest first.
std::vector<int> dense_sides(double least, double most) {
  double side = std::max(least, most);
  std::vector<int> sides;
  while (sides.empty() || side >= std::max(least, 128.0)) {
    sides.push_back(std::max(tasks::in_cells(side), 64));
    side *= 0.8;
  }
  if (least > 128) sides.push_back(tasks::in_cells(least));
  return sides;
}

Sizes choose_dense_sizes(const Inputs& s, const Budget& budget) {
  const auto [least, most, images, at_own_size] = s.task()->sides(s.for_task());
  Sizes sizes;
  for (const int side : dense_sides(least, most)) {
    sizes.crop = side;
    const train::Settings settings = train::read_settings(outline(s, sizes).node());
    const double whole =
        Costs::of(s, settings).student * std::pow(1.0 * side / settings.augment.largest_size(), 2);
    if (limit_of(s, budget) >= whole * (side > s.side ? images : at_own_size.value_or(images)))
      break;
  }
  return sizes;
}

}  // namespace

Sizes choose_sizes(const Inputs& s, const Budget& budget) {
  if (s.is_dense()) return choose_dense_sizes(s, budget);
  const int natural = std::max(std::max(s.short_side, static_cast<int>(s.side)) / 8 * 8, 8);
  Sizes sizes{.crop = s.initial ? s.initial->spec.view.size
                                : std::min(natural, s.gpus > 0 ? 224 : largest_small_crop)};
  // In self-distillation the teacher is best at the size that it was trained at.
  for (const double share : {0.75, 0.5}) {
    const Costs costs = Costs::of(s, train::read_settings(outline(s, sizes).node()));
    const double pass = budget.inference * costs.teachers * s.count;
    if (!s.teaches_itself() && pass > for_larger_teachers * limit_of(s, budget))
      sizes.teachers = share;
  }
  if (!s.initial || s.keeps_detail || (s.method == "dino" && s.needs_low_lr)) return sizes;

  const double wanted = s.needs_low_lr ? crops_to_continue
                                       : std::clamp(epochs_to_adapt * s.count,
                                                    crops_to_adapt.front(), crops_to_adapt.back());
  for (const int smaller : {160, 128, 96, 64}) {
    const config::Builder config = outline(s, sizes);
    const train::Settings settings = train::read_settings(config.node());
    const Costs costs = Costs::of(s, settings);
    if (spend(s, budget, config, settings, costs).left >= wanted * costs.student) break;
    // DINO would unlearn the detail that it no longer saw.
    sizes.crop = std::min(sizes.crop, s.adapts_with_dino() ? std::max(smaller, natural) : smaller);
  }
  return sizes;
}

std::optional<int64_t> choose_micro_batch(const Inputs& s, const train::Job& job,
                                          const train::Objective& objective, int64_t images) {
  const device::Precision precision = job.settings.device.precision;
  const bool is_half =
      precision == device::Precision::automatic ? s.gpus > 0 : precision != device::Precision::fp32;
  const int64_t fitting = train::Footprint(job, objective, is_half ? at::kBFloat16 : at::kFloat)
                              .micro_batch_within(static_cast<double>(s.memory), images);
  if (fitting == images) return std::nullopt;
  return std::max<int64_t>(fitting, 1);
}

std::string write_config(const Inputs& s, const Sizes& sizes, const Budget& budget) {
  config::Builder config = outline(s, sizes);
  config.remark(
      fmt::format("For {} of about {} pixels, on {}. `swav-train options` lists every key.",
                  count_of(s.count, "image"), s.short_side,
                  s.gpus > 0 ? count_of(s.gpus, "GPU") + " with --nproc auto" : "a CPU"));
  const train::Settings settings = train::read_settings(config.node());
  const Costs costs = Costs::of(s, settings);
  const double cost = costs.student;
  const Spending spent = spend(s, budget, config, settings, costs);
  if (spent.images < s.count)
    config.set("data.sample", spent.images, "as many as the teacher has time for");
  if (spent.orientations > 1 && !s.teachers.empty())
    config.set("method.turns", spent.orientations, "orientations that the teacher averages over");

  Plan plan{.is_quick = s.gpus == 0 && !s.initial, .images = spent.images};
  plan.batch =
      config.given("train.batch_size") ? settings.batch_size : choose_batch(s, spent.images, cost);
  plan.steps_per_epoch = std::max<int64_t>(spent.images / plan.batch, 1);
  plan.steps = choose_steps(s, budget, plan, spent.left / cost / plan.batch);
  propose_length(config, s, settings, plan);
  propose_prototypes(config, s, settings, plan);
  propose_optimisation(config, s, settings, plan);
  propose_training(config, plan, budget);
  if (!s.task()) {
    propose_scoring(config, s, plan, spent.scored);
  } else if (s.request.labelled) {
    const int64_t times = validations(s, budget, settings, costs);
    config.set_steps("method.validate_every", (plan.steps + times - 1) / times);
  }
  train::read_settings(config.node());  // so that an error names the argument, and no line
  return config.text();
}

}  // namespace swav::init
