#include "init/optimiser.h"

#include <algorithm>
#include <cmath>

namespace swav::init {
namespace {

using Optimiser = optim::Options::Name;

constexpr int64_t long_run = 20'000;  // steps, from which the paper's learning rate is best

constexpr double highest_sgd_lr = 4.8;  // the paper's, for a batch of 4,096

// For a batch of 256.
constexpr double adam_lr = 0.01;

// By how much a backbone learns more slowly than a head.
constexpr int to_keep_pretraining = 40;
constexpr int for_a_task = 5;
// A ConvNeXt is as sensitive. Pretrained weights may be slowed by as much again.
constexpr int as_a_transformer = 10;

constexpr int for_dinos_head = 30;  // per cent of another head's learning rate, as it has no norm

void copy_quick(config::Builder& config, const Inputs& s, const std::string& key,
                const std::string& comment = "") {
  config.set(key, quick_recipe(s).value(key), comment);
}

int64_t count_prototypes(const Inputs& s, const Plan& plan) {
  const int64_t seen = std::min(plan.images, plan.steps * plan.batch);
  if (s.initial && s.initial->has_prototypes_for(seen)) return s.initial->prototypes;
  const int64_t root = std::llround(std::sqrt(seen));
  if (plan.is_quick) return std::max<int64_t>(std::min({4 * root, 4 * plan.batch, seen / 4}), 2);
  return std::clamp<int64_t>(root, 2, std::max<int64_t>(s.gpus > 0 ? 3000 : 2 * plan.batch, 2));
}

Optimiser choose_optimiser(const Inputs& s, bool needs_adamw, const Plan& plan) {
  if (needs_adamw || !s.teachers.empty() || s.task() || (s.method == "dino" && s.initial))
    return Optimiser::adamw;
  return plan.is_quick ? Optimiser::muon : Optimiser::sgd;
}

// Returns its learning rate for a batch of 256.
double propose_optimiser(config::Builder& config, const Inputs& s, Optimiser name,
                         const Plan& plan) {
  if (name == Optimiser::sgd) return plan.steps < long_run ? 2.4 : 0.6;
  if (name == Optimiser::muon) {
    copy_quick(config, s, "optim.name", "gets further than SGD in a short run");
    for (const char* key : {"optim.nesterov", "optim.larc.trust", "optim.larc.norm_and_bias"})
      copy_quick(config, s, key);
    const config::Resolved& recipe = quick_recipe(s);
    if (recipe.value("schedule.name") != "cosine") copy_quick(config, s, "schedule.name");
    return std::stod(recipe.value("optim.lr")) *
           std::sqrt(256 / std::stod(recipe.value("train.batch_size")));
  }
  config.set("optim.name", "adamw");
  config.set("optim.larc", "null");
  if (name == Optimiser::adamw) {
    config.set("optim.weight_decay", 0.05);
    config.set("optim.decay_norm_and_bias", false);
  }
  return adam_lr;
}

struct Pace {
  int slower;  // than the head
  bool protects_weights;
};

// `for_task` multiplies the head's learning rate, which a pretrained ConvNeXt does not follow.
Pace pace_of_backbone(const Inputs& s, bool needs_adamw, double for_task) {
  const int usual = needs_adamw ? as_a_transformer : 1;
  if (!s.initial) return {usual, false};
  if (s.needs_low_lr) return {usual * to_keep_pretraining, true};
  if (s.task() && !s.initial->is_transformer())
    return {std::max(static_cast<int>(usual * for_task), for_a_task), false};
  return {usual * usual * (s.task() ? for_a_task : 1), needs_adamw};
}

}  // namespace

void propose_prototypes(config::Builder& config, const Inputs& s, const train::Settings& settings,
                        const Plan& plan) {
  int64_t prototypes = count_prototypes(s, plan);
  const std::string comment = "clusters; several for each kind of image is best";
  if (s.method == "deepcluster_v2")
    config.set("method.prototypes", fmt::format("[{0}, {0}, {0}]", prototypes), comment);
  if (s.method == "simclr" && plan.is_quick && !s.learns_textures())
    config.set("method.temperature", 0.2);
  if (s.method != "swav") return;
  if (config.given("method.prototypes"))
    prototypes = std::stoll(settings.config.value("method.prototypes"));
  config.set("method.prototypes", prototypes, comment);
  if (plan.is_quick) {
    copy_quick(config, s, "method.epsilon", "sharp targets learn sooner");
    copy_quick(config, s, "method.sinkhorn_iterations");
    copy_quick(config, s, "method.freeze_prototypes");
    return;
  }
  config.set_steps("method.freeze_prototypes", std::min<int64_t>(plan.steps / 20, 1000));
  const int64_t batches = prototypes / plan.batch;
  if (prototypes <= 2 * plan.batch || batches >= plan.steps / 2) return;
  config.set("method.queue_length", batches * plan.batch,
             "a batch alone is too few to share among them");
  config.set_steps("method.queue_start", plan.steps / 10);
}

void propose_optimisation(config::Builder& config, const Inputs& s, const train::Settings& settings,
                          const Plan& plan) {
  const bool needs_adamw = settings.model.family->needs_adamw;
  const bool is_dino = s.method == "dino";
  const Optimiser name =
      config.given("optim.name") ? settings.optim.name : choose_optimiser(s, needs_adamw, plan);
  double lr = propose_optimiser(config, s, name, plan) * std::sqrt(plan.batch / 256.0);
  const double for_task = s.task() && s.task()->lr_factor ? s.task()->lr_factor(s.for_task()) : 1;
  lr *= for_task;
  if (name == Optimiser::sgd) lr = std::min(lr, highest_sgd_lr);

  const auto [slower, protects_weights] = pace_of_backbone(s, needs_adamw, for_task);
  config.set("optim.lr", fmt::format("{:.2g}", lr / slower),
             protects_weights ? "a low learning rate, to keep what the weights know"
                              : "the learning rate for this batch size");
  if (slower > 1) {
    const int faster = is_dino ? slower * for_dinos_head / 100 : slower;
    for (const std::string& head : settings.method.builder.head_modules)
      config.set("optim.lr_multipliers." + head, faster);
  } else if (name == Optimiser::muon && s.method == "swav") {
    copy_quick(config, s, "optim.lr_multipliers");
  }
  if (protects_weights) {
    config.set_steps("model.head_warmup",
                     std::min<int64_t>(plan.steps / (s.adapts_with_dino() ? 20 : 6), 500),
                     "the head learns alone at first");
  }
  if (is_dino && name != Optimiser::muon) config.set("optim.clip_gradients", 3);
  config.set_steps("schedule.warmup", std::min<int64_t>(plan.steps / 20, 2000));
  config.set("schedule.final_lr", 0);
}

}  // namespace swav::init
