#include "tools/starter/rules.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "config/render.h"
#include "tools/starter/rates.h"
#include "tools/starter/tasks.h"
#include "train/checks/footprint.h"

namespace swav::tools {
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

// The crops that a student must be able to afford at a size, or else it takes a smaller one.
constexpr double crops_to_continue = 2'000;
constexpr double epochs_to_adapt = 25;
constexpr double images_for_a_dense_task = 5000;              // whole ones
constexpr std::array crops_to_adapt = {25'000.0, 100'000.0};  // the least and the most

// A run that cannot afford these epochs does better on more steps with crops of half the size.
constexpr int64_t few_epochs = 20;
constexpr int least_size_to_halve = 32;
constexpr double halved_share = 0.9;     // of the steps
constexpr double halved_cost = 1.0 / 3;  // of a step at full size

double limit_of(const StarterInputs& s, const Budget& budget) {
  return budget.values.value_or(s.gpus > 0 ? std::numeric_limits<double>::infinity()
                                           : values_for_a_cpu);
}

// A task is scored on whole images, of which a crop shows only a part.
double validation_cost(const StarterInputs& s, const Budget& budget,
                       const train::Settings& settings, const Costs& costs) {
  return budget.inference * s.labelled_count * costs.student /
         settings.augment.crops.front().scale[1] * (is_dense_task(s.wishes.task) ? 2 : 1);
}

int64_t validations(const StarterInputs& s, const Budget& budget, const train::Settings& settings,
                    const Costs& costs) {
  const double affordable = for_validation * limit_of(s, budget) /
                            std::max(validation_cost(s, budget, settings, costs), 1.0);
  return static_cast<int64_t>(std::clamp(affordable, 1.0, 10.0));
}

// How the budget is spent before the steps.
struct Spending {
  int64_t images;
  int64_t scored;
  int turns = 1;
  double left;
};

Spending spend(const StarterInputs& s, const Budget& budget, const Draft& draft,
               const train::Settings& settings, const Costs& costs) {
  const double limit = limit_of(s, budget);
  const auto afford = [&](int64_t count, double share, double cost) {
    const double most = std::max<double>(share * limit / cost, least_sample);
    return static_cast<int64_t>(std::min<double>(count, most));
  };
  const double teachers = budget.inference * costs.teachers;
  const double scoring =
      teachers + budget.inference * (costs.start + (scorings + 1) * costs.scoring);
  Spending spent{.images = afford(s.count, most_for_teachers, teachers),
                 .scored = afford(s.labelled_count, most_for_scoring, scoring)};
  if (settings.knn && settings.knn->sample)
    spent.scored = std::min(s.labelled_count, *settings.knn->sample);
  if (!s.wishes.task.empty()) spent.scored = 0;
  if (settings.data.sample) spent.images = std::min(s.count, *settings.data.sample);
  while (spent.turns < (s.wishes.is_any_way_up ? 8 : 2) &&
         2 * spent.turns * teachers * spent.images < for_larger_teachers * limit)
    spent.turns *= 2;
  if (draft.given("method.turns")) spent.turns = std::stoi(settings.config.value("method.turns"));
  spent.left = limit - spent.turns * teachers * spent.images - scoring * spent.scored;
  if (!s.wishes.task.empty())
    spent.left -=
        validations(s, budget, settings, costs) * validation_cost(s, budget, settings, costs);
  return spent;
}

int64_t power_of_two_below(double value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max(value, 1.0))));
}

// Several steps an epoch, and on a CPU, where a large batch is no faster, enough steps in all. Each
// GPU gets a batch of its own.
int64_t choose_batch(const StarterInputs& s, int64_t images, double cost) {
  const int devices = images >= s.gpus ? s.devices() : 1;
  double wanted = std::min({images / 4.0 / devices, 256.0, largest_batch / devices});
  if (!s.wishes.task.empty()) {
    wanted = std::min(wanted, (is_dense_task(s.wishes.task) ? 8.0 : 32.0) * (s.gpus > 0 ? 4 : 1));
  } else if (s.gpus == 0) {
    const double for_distilling = s.is_gentle ? 32 : 64;
    wanted = std::min(wanted, s.teachers.empty() ? std::max(values_for_a_cpu / cost / 1000, 32.0)
                                                 : for_distilling);
  }
  const double least = s.wishes.task.empty() ? 16 : 8;
  return devices * power_of_two_below(std::min(std::max(wanted, least), 1.0 * images / devices));
}

int64_t choose_steps(const StarterInputs& s, const Budget& budget, const Plan& plan,
                     double affordable) {
  if (budget.values) return std::max<int64_t>(std::llround(affordable), 1);
  int64_t epochs = s.gpus > 0 && !s.start ? 200 : 100;
  if (s.is_gentle) epochs = 30;
  const int64_t useful = std::max<int64_t>(epochs * plan.steps_per_epoch, s.gpus > 0 ? 1000 : 400);
  return static_cast<int64_t>(std::clamp<double>(affordable, 100, useful));
}

void propose_length(Draft& draft, const StarterInputs& s, const train::Settings& settings,
                    Plan& plan) {
  if (draft.given("train.length")) {
    plan.steps = std::max<int64_t>(settings.length.steps(plan.steps_per_epoch), 1);
    return;
  }
  const bool starts_small = plan.is_quick && !s.learns_textures() && s.wishes.task.empty() &&
                            !draft.mentions("augment.start_small") &&
                            settings.augment.largest_size() >= least_size_to_halve &&
                            plan.steps < few_epochs * plan.steps_per_epoch && s.teachers.empty();
  if (starts_small)
    plan.steps = std::llround(plan.steps / (halved_share * halved_cost + 1 - halved_share));
  if (plan.steps >= 10 * plan.steps_per_epoch) plan.steps -= plan.steps % plan.steps_per_epoch;
  if (!starts_small) return;
  draft.set(
      "augment.start_small",
      fmt::format("{{factor: 0.5, until: {} steps}}", std::llround(halved_share * plan.steps)),
      "more steps in the same time");
}

void propose_training(Draft& draft, const Plan& plan, const Budget& budget) {
  draft.set("train.batch_size", plan.batch);
  if (budget.micro_batch)
    draft.set("train.micro_batch", *budget.micro_batch, "what fits in memory");
  const bool is_whole = plan.steps % plan.steps_per_epoch == 0;
  const int64_t epochs = plan.steps / plan.steps_per_epoch;
  draft.set("train.length", (is_whole ? config::epochs(epochs) : config::steps(plan.steps)).text(),
            "a finished run can go on");
  if (plan.steps < 1000) draft.set("train.log_every", plan.steps < 200 ? "5 steps" : "20 steps");
}

void propose_scoring(Draft& draft, const StarterInputs& s, const Plan& plan, int64_t scored) {
  if (!s.wishes.labelled) return;
  if (scored < s.labelled_count) draft.set("monitor.knn.sample", scored);
  draft.set_steps("monitor.knn.every", (plan.steps + scorings - 1) / scorings);
}

Sizes choose_dense_sizes(const StarterInputs& s, const Budget& budget) {
  Sizes sizes;
  for (const int side : dense_sides(s)) {
    sizes.crop = side;
    const train::Settings settings = train::read_settings(sketch(s, sizes).node());
    const double whole =
        Costs::of(s, settings).student * std::pow(1.0 * side / settings.augment.largest_size(), 2);
    if (limit_of(s, budget) >= images_for_a_dense_task * whole) break;
  }
  return sizes;
}

}  // namespace

Sizes choose_sizes(const StarterInputs& s, const Budget& budget) {
  if (is_dense_task(s.wishes.task)) return choose_dense_sizes(s, budget);
  const int natural = std::max(std::max(s.short_side, static_cast<int>(s.side)) / 8 * 8, 8);
  Sizes sizes{.crop = s.start ? s.start->spec.view.size
                              : std::min(natural, s.gpus > 0 ? 224 : largest_small_crop)};
  // A start that teaches itself is at its best as it was trained.
  for (const double share : {0.75, 0.5}) {
    const Costs costs = Costs::of(s, train::read_settings(sketch(s, sizes).node()));
    const double pass = budget.inference * costs.teachers * s.count;
    if (!s.teaches_itself() && pass > for_larger_teachers * limit_of(s, budget))
      sizes.teachers = share;
  }
  if (!s.start) return sizes;

  const double wanted = s.is_gentle ? crops_to_continue
                                    : std::clamp(epochs_to_adapt * s.count, crops_to_adapt.front(),
                                                 crops_to_adapt.back());
  for (const int smaller : {160, 128, 96, 64}) {
    const Draft draft = sketch(s, sizes);
    const train::Settings settings = train::read_settings(draft.node());
    const Costs costs = Costs::of(s, settings);
    if (spend(s, budget, draft, settings, costs).left >= wanted * costs.student) break;
    sizes.crop = std::min(sizes.crop, smaller);
  }
  return sizes;
}

std::optional<int64_t> choose_micro_batch(const StarterInputs& s, const train::Job& job,
                                          const train::Objective& objective, int64_t images) {
  const device::Precision precision = job.settings.device.precision;
  const bool is_half =
      precision == device::Precision::automatic ? s.gpus > 0 : precision != device::Precision::fp32;
  const int64_t fitting = train::Footprint(job, objective, is_half ? at::kBFloat16 : at::kFloat)
                              .micro_batch_within(static_cast<double>(s.memory), images);
  if (fitting == images) return std::nullopt;
  return std::max<int64_t>(fitting, 1);
}

std::string starter_config(const StarterInputs& s, const Sizes& sizes, const Budget& budget) {
  Draft draft = sketch(s, sizes);
  draft.remark(
      fmt::format("For {} of about {} pixels, on {}. `swav-train options` lists every key.",
                  count_of(s.count, "image"), s.short_side,
                  s.gpus > 0 ? count_of(s.gpus, "GPU") + " with --nproc auto" : "a CPU"));
  const train::Settings settings = train::read_settings(draft.node());
  const Costs costs = Costs::of(s, settings);
  const double cost = costs.student;
  const Spending spent = spend(s, budget, draft, settings, costs);
  if (spent.images < s.count)
    draft.set("data.sample", spent.images, "as many as the teacher has time for");
  if (spent.turns > 1 && !s.teachers.empty())
    draft.set("method.turns", spent.turns, "the teacher's looks at each image");

  Plan plan{.is_quick = s.gpus == 0 && !s.start, .images = spent.images};
  plan.batch =
      draft.given("train.batch_size") ? settings.batch_size : choose_batch(s, spent.images, cost);
  plan.steps_per_epoch = std::max<int64_t>(spent.images / plan.batch, 1);
  plan.steps = choose_steps(s, budget, plan, spent.left / cost / plan.batch);
  propose_length(draft, s, settings, plan);
  propose_prototypes(draft, s, settings, plan);
  propose_rates(draft, s, settings, plan);
  propose_training(draft, plan, budget);
  if (s.wishes.task.empty()) {
    propose_scoring(draft, s, plan, spent.scored);
  } else if (s.wishes.labelled) {
    const int64_t times = validations(s, budget, settings, costs);
    draft.set_steps("method.validate_every", (plan.steps + times - 1) / times);
  }
  train::read_settings(draft.node());  // so that an error names the argument, and no line
  return draft.text();
}

}  // namespace swav::tools
