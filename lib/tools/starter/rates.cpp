#include "tools/starter/rates.h"

#include <algorithm>
#include <cmath>

#include "tools/starter/tasks.h"

namespace swav::tools {
namespace {

using Optimiser = optim::Options::Name;

constexpr int64_t long_run = 20'000;  // steps, from which the paper's rate is best

constexpr double highest_sgd_rate = 4.8;  // the paper's, for a batch of 4,096

// For a batch of 256.
constexpr double adam_rate = 0.01;

// By how much a backbone learns more slowly than a head.
constexpr int gently = 40;
constexpr int for_a_task = 5;
constexpr int as_a_transformer = 10;  // and by as much again if it is pretrained

void copy_quick(Draft& draft, const StarterInputs& s, const std::string& key,
                const std::string& comment = "") {
  draft.set(key, quick_recipe(s).value(key), comment);
}

int64_t count_prototypes(const StarterInputs& s, const Plan& plan) {
  const int64_t seen = std::min(plan.images, plan.steps * plan.batch);
  if (s.start && s.start->has_prototypes_for(seen)) return s.start->prototypes;
  const int64_t root = std::llround(std::sqrt(seen));
  if (plan.is_quick) return std::max<int64_t>(std::min({4 * root, 4 * plan.batch, seen / 4}), 2);
  return std::clamp<int64_t>(root, 2, std::max<int64_t>(s.gpus > 0 ? 3000 : 2 * plan.batch, 2));
}

// Returns its rate for a batch of 256.
double propose_optimiser(Draft& draft, const StarterInputs& s, Optimiser name, const Plan& plan) {
  if (name == Optimiser::sgd) return plan.steps < long_run ? 2.4 : 0.6;
  if (name == Optimiser::muon) {
    copy_quick(draft, s, "optim.name", "gets further than SGD in a short run");
    for (const char* key : {"optim.nesterov", "optim.larc.trust", "optim.larc.norm_and_bias"})
      copy_quick(draft, s, key);
    const config::Resolved& recipe = quick_recipe(s);
    if (recipe.value("schedule.name") != "cosine") copy_quick(draft, s, "schedule.name");
    return std::stod(recipe.value("optim.lr")) *
           std::sqrt(256 / std::stod(recipe.value("train.batch_size")));
  }
  draft.set("optim.name", "adamw");
  draft.set("optim.larc", "null");
  if (name == Optimiser::adamw) {
    draft.set("optim.weight_decay", 0.05);
    draft.set("optim.decay_norm_and_bias", false);
  }
  return adam_rate;
}

std::vector<std::string> heads_of(const train::Settings& settings) {
  const std::string& method = settings.method.name;
  if (method == "supervised") return head_modules(settings);
  if (method == "swav") return {"projection_head", "prototypes"};
  if (settings.method.builder.want == model::Want::maps) return {"projection_head", "patch_head"};
  return {"projection_head"};
}

}  // namespace

void propose_prototypes(Draft& draft, const StarterInputs& s, const train::Settings& settings,
                        const Plan& plan) {
  int64_t prototypes = count_prototypes(s, plan);
  const std::string comment = "clusters; several for each kind of image is best";
  if (s.method == "deepcluster_v2")
    draft.set("method.prototypes", fmt::format("[{0}, {0}, {0}]", prototypes), comment);
  if (s.method == "simclr" && plan.is_quick && !s.learns_textures())
    draft.set("method.temperature", 0.2);
  if (s.method != "swav") return;
  if (draft.given("method.prototypes"))
    prototypes = std::stoll(settings.config.value("method.prototypes"));
  draft.set("method.prototypes", prototypes, comment);
  if (plan.is_quick) {
    copy_quick(draft, s, "method.epsilon", "sharp targets learn sooner");
    copy_quick(draft, s, "method.sinkhorn_iterations");
    copy_quick(draft, s, "method.freeze_prototypes");
    return;
  }
  draft.set_steps("method.freeze_prototypes", std::min<int64_t>(plan.steps / 20, 1000));
  const int64_t batches = prototypes / plan.batch;
  if (prototypes <= 2 * plan.batch || batches >= plan.steps / 2) return;
  draft.set("method.queue_length", batches * plan.batch,
            "a batch alone is too few to share among them");
  draft.set_steps("method.queue_start", plan.steps / 10);
}

void propose_rates(Draft& draft, const StarterInputs& s, const train::Settings& settings,
                   const Plan& plan) {
  const bool is_vit = settings.model.arch.starts_with("vit");
  Optimiser name = plan.is_quick ? Optimiser::muon : Optimiser::sgd;
  if (is_vit || !s.teachers.empty() || !s.wishes.task.empty()) name = Optimiser::adamw;
  if (draft.given("optim.name")) name = settings.optim.name;
  double rate = propose_optimiser(draft, s, name, plan) * std::sqrt(plan.batch / 256.0);
  if (name == Optimiser::sgd) rate = std::min(rate, highest_sgd_rate);

  const bool spares_start = s.is_gentle || (s.start && is_vit);
  int slower = is_vit ? as_a_transformer : 1;
  if (spares_start) slower *= s.is_gentle ? gently : as_a_transformer;
  if (!s.wishes.task.empty() && s.start) slower *= for_a_task;
  draft.set("optim.lr", fmt::format("{:.2g}", rate / slower),
            spares_start ? "gentle, to keep what the weights know" : "for this batch");
  if (slower > 1) {
    for (const std::string& head : heads_of(settings))
      draft.set("optim.lr_multipliers." + head, slower);
  } else if (name == Optimiser::muon && s.method == "swav") {
    copy_quick(draft, s, "optim.lr_multipliers");
  }
  if (spares_start) {
    draft.set_steps("model.head_warmup", std::min<int64_t>(plan.steps / 6, 500),
                    "the head learns alone at first");
  }
  draft.set_steps("schedule.warmup", std::min<int64_t>(plan.steps / 20, 2000));
  draft.set("schedule.final_lr", 0);
}

}  // namespace swav::tools
