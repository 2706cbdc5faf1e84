// Caron et al., "Emerging Properties in Self-Supervised Vision Transformers", 2021, with what Oquab
// et al. add in "DINOv2", 2023: iBOT's loss on masked patches, KoLeo and Sinkhorn.

#include <bit>
#include <cmath>
#include <numeric>

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include "methods/dino_head.h"
#include "methods/masking.h"
#include "methods/moving_teacher.h"
#include "methods/registry.h"
#include "ops/losses/koleo.h"
#include "ops/losses/sinkhorn.h"
#include "ops/losses/swapped_loss.h"
#include "optim/schedule.h"

namespace swav::methods {
namespace {

constexpr int dino_sinkhorn_iterations = 3;

struct DinoOptions {
  enum class Targets { centering, sinkhorn };

  config::Auto<int> prototypes;
  bool learns_gains = false;
  config::Duration freeze_prototypes = config::epochs(1);
  double temperature = 0.1;
  double teacher_temperature = 0.04;
  double start_temperature = 0.04;
  config::Duration temperature_warmup = config::epochs(0);
  config::Auto<double> momentum;
  Targets targets = Targets::sinkhorn;
  double center_momentum = 0.9;
  double ibot_weight = 0;
  double koleo_weight = 0;
  MaskingOptions masking;
};

// Turns the teacher's logits into targets that no prototype can take over.
class Balancer {
 public:
  Balancer(const std::string& name, const DinoOptions& options, const Context& context)
      : momentum_(options.center_momentum), ranks_(context.world.all()) {
    if (options.targets == DinoOptions::Targets::sinkhorn) return;
    center_ = context.model.state.add(
        {name, at::zeros({*options.prototypes}, context.on_device(at::kFloat))});
  }

  // On [rows, prototypes].
  at::Tensor targets(const at::Tensor& logits, double temperature) {
    const int64_t rows = logits.size(0);
    if (!center_.defined())
      return ops::sinkhorn(logits.unsqueeze(0), temperature, dino_sinkhorn_iterations, rows,
                           ranks_)[0];
    totals_ = at::cat({logits.sum(0), logits.new_full({1}, rows)});
    return logits.sub(center_).div_(temperature).softmax(1);
  }

  // Moves the centre towards the mean of all ranks' last logits.
  void finish(const at::Tensor& accepted) const {
    if (!center_.defined()) return;
    ranks_.sum(totals_);
    const at::Tensor mean = totals_.slice(0, 0, -1).div(totals_[-1]);
    center_.copy_(at::where(accepted, mean.lerp(center_, momentum_), center_));
  }

 private:
  double momentum_;
  const dist::Group& ranks_;
  at::Tensor center_;  // undefined with Sinkhorn
  at::Tensor totals_;  // the logits' sums, and then their number
};

enum DinoMetric : uint8_t { dino_loss, ibot_loss, koleo_loss, target_entropy, batch_entropy };
constexpr std::array<std::string_view, 5> dino_metrics = {"dino_loss", "ibot_loss", "koleo_loss",
                                                          "target_entropy", "batch_entropy"};

// The difference of the entropies is what a target tells of its image.
std::string dino_collapse(std::span<const double> metrics, double ln_k) {
  constexpr double least_information = 0.01;  // nats
  const double entropy = metrics[batch_entropy];
  if (entropy - metrics[target_entropy] >= least_information) return "";
  return entropy > ln_k / 2 ? "the teacher has spread every target evenly over the prototypes"
                            : "the teacher has given all images to the same few prototypes";
}

at::Tensor entropy_along_last(const at::Tensor& shares) {
  return shares.xlogy(shares).sum(-1).neg();
}

DinoOptions with_automatic_values(DinoOptions options, const Context& context) {
  const uint64_t eighth = std::bit_floor(static_cast<uint64_t>(context.images.size() / 8));
  if (!options.prototypes)
    options.prototypes = static_cast<int>(std::clamp<uint64_t>(eighth, 16, 65'536));
  if (!options.momentum) options.momentum = 1 - std::clamp(50.0 / context.total_steps, 0.004, 0.2);
  context.setup.summary.push_back(fmt::format("prototypes: {}", *options.prototypes));
  context.setup.summary.push_back(fmt::format("teacher's momentum: {:.4g}", *options.momentum));
  return options;
}

model::Model with_dino_head(model::Model model, const DinoHead::Shape& shape) {
  model.attach(std::make_unique<DinoHead>(model, shape));
  return model;
}

class Dino : public Method {
 public:
  Dino(const DinoOptions& options, const Context& context)
      : options_(with_automatic_values(options, context)),
        context_(context),
        head_(context.model.attach(std::make_unique<DinoHead>(context.model, shape()))),
        masker_(options_.masking, options_.ibot_weight > 0, context),
        teacher_(context.model, with_dino_head({context.model.spec, context.device}, shape())),
        balancer_("method.center", options_, context) {
    if (options_.ibot_weight > 0) patch_balancer_.emplace("method.patch_center", options_, context);
    if (options_.koleo_weight > 0 && context.batch_size < 2)
      context.config.refuse("method.koleo_weight", "needs a train.batch_size of 2 or more");
    count_memory();
  }

  void start() override { teacher_.copy_student(); }

  void begin(const Step& step) override {
    masks_ = masker_.draw(step);
    targets_ = teach(step);
  }

  std::vector<nn::Masking> masks() const override { return masks_; }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const auto [targets, patch_targets] = std::exchange(targets_, {});
    const int64_t taught = targets.size(0);
    std::vector<int64_t> assigned(taught);
    std::iota(assigned.begin(), assigned.end(), 0);

    const at::Tensor prototypes = head_.prototypes().t();
    const at::Tensor pooled = features.pooled.transpose(0, 1).contiguous();  // [crops, images, _]
    const at::Tensor embeddings = head_.embed(pooled, step.pass).tensor();
    embeddings_ = embeddings.detach().transpose(0, 1);
    const at::Tensor of_images =
        ops::swapped_loss(embeddings.matmul(prototypes), targets, assigned, options_.temperature);

    at::Tensor of_patches = of_images.new_zeros({});
    if (patch_balancer_) {
      const at::Tensor patches = masker_.masked_patches(features.maps.back());
      const at::Tensor logits = head_.embed(patches, step.pass).tensor().mm(prototypes);
      const at::Tensor guesses = logits.div(options_.temperature).log_softmax(1);
      of_patches = guesses.mul(patch_targets).sum(1).mul(masker_.patch_weights()).sum().neg();
    }
    at::Tensor of_spread = of_images.new_zeros({});
    if (options_.koleo_weight > 0)
      of_spread = ops::koleo(nn::unit_length(pooled.slice(0, 0, taught)), ranks()).mul(taught);

    measure({of_images, of_patches, of_spread}, targets.flatten(0, 1));
    return of_images.add(of_patches, options_.ibot_weight).add(of_spread, options_.koleo_weight);
  }

  bool is_frozen(std::string_view parameter, int64_t step) const override {
    return DinoHead::is_of_prototypes(parameter) && step < steps(options_.freeze_prototypes);
  }

  void finish(const Step& step, const at::Tensor& accepted) override {
    const double progress = static_cast<double>(step.number) / context_.total_steps;
    teacher_.follow(optim::along_cosine(*options_.momentum, 1, progress), accepted);
    balancer_.finish(accepted);
    if (patch_balancer_) patch_balancer_->finish(accepted);
  }

  Diagnostics diagnostics() const override {
    return {.embeddings = embeddings_,
            .ln_k = std::log(*options_.prototypes),
            .collapse_remedies =
                "method.targets=sinkhorn, a lower method.teacher_temperature if the targets are "
                "even, or a higher method.momentum",
            .averaged = {dino_metrics, metrics_, dino_collapse}};
  }

 private:
  DinoHead::Shape shape() const { return {*options_.prototypes, options_.learns_gains}; }
  const dist::Group& ranks() const { return context_.world.all(); }
  int64_t steps(const config::Duration& duration) const {
    return duration.steps(context_.steps_per_epoch);
  }

  // The targets of the first view's crops, [crops, images, prototypes], and of its masked patches.
  std::pair<at::Tensor, at::Tensor> teach(const Step& step) {
    const c10::NoGradGuard no_gradients;
    const int64_t warmup = steps(options_.temperature_warmup);
    const double temperature =
        step.number >= warmup ? options_.teacher_temperature
                              : std::lerp(options_.start_temperature, options_.teacher_temperature,
                                          1.0 * step.number / std::max<int64_t>(warmup - 1, 1));
    const auto& head = static_cast<const DinoHead&>(*teacher_.model().head);
    const at::Tensor prototypes = head.prototypes().t();
    const auto logits = [&](const at::Tensor& rows) {
      return head.embed(rows, step.pass).tensor().mm(prototypes);
    };
    const model::Features features =
        step.apply(teacher_.model(), std::span(step.batch.views).first(1));
    const at::Tensor targets =
        balancer_.targets(logits(features.pooled.transpose(0, 1).flatten(0, 1)), temperature)
            .unflatten(0, {-1, step.batch.images()});
    if (!patch_balancer_) return {targets, {}};
    const at::Tensor patches = masker_.masked_patches(features.maps.back());
    return {targets, patch_balancer_->targets(logits(patches), temperature)};
  }

  void measure(std::vector<at::Tensor> metrics, const at::Tensor& targets) {
    const c10::NoGradGuard no_gradients;
    metrics.push_back(entropy_along_last(targets).mean());
    const at::Tensor means = at::cat({at::stack(metrics), targets.mean(0)}).div_(ranks().size());
    ranks().sum(means);
    metrics_ = at::cat({means.slice(0, 0, batch_entropy),
                        entropy_along_last(means.slice(0, batch_entropy)).view(1)});
  }

  // The targets, and for each masked patch the head's values.
  void count_memory() const {
    const image::CropGroup& first = context_.crops.front();
    const model::Options& model = context_.model.spec.options;
    const double patches = masker_.mean_masked_patches();
    context_.setup.kept.activations = patches * 4 * model.hidden_dim;
    context_.setup.kept.floats = (2.0 * first.count + 5 * patches) * *options_.prototypes;
  }

  DinoOptions options_;
  Context context_;
  const DinoHead& head_;
  Masker masker_;
  MovingTeacher teacher_;
  Balancer balancer_;
  std::optional<Balancer> patch_balancer_;
  std::vector<nn::Masking> masks_;  // These are the present step's.
  std::pair<at::Tensor, at::Tensor> targets_;
  at::Tensor embeddings_;  // [images, crops, feature_dim]
  at::Tensor metrics_;     // by DinoMetric
};

Builder read_dino(config::Section section, int crops) {
  using config::above;
  DinoOptions options;
  require_two_crops(section, crops);
  section.read("prototypes", options.prototypes,
               "Outputs of the head; auto is about an eighth of the images, and at most 65,536",
               config::between(2, 1 << 24));
  section.read("learn_gains", options.learns_gains,
               "Whether each prototype's length is learned, as in DINOv2, or stays at 1");
  section.read("freeze_prototypes", options.freeze_prototypes,
               "How long the prototypes stay as they start");
  read_temperature(section, options.temperature);
  section.read("teacher_temperature", options.teacher_temperature,
               "The same for the teacher; lower gives sharper targets", above(0));
  section.read("start_temperature", options.start_temperature,
               "The teacher's temperature at the start of its warm-up", above(0));
  section.read("temperature_warmup", options.temperature_warmup, "Length of that linear warm-up");
  section.read("momentum", options.momentum,
               "The share of the teacher that a step keeps, which rises to 1 on a cosine; auto is "
               "0.996, or less in a run of under 12,500 steps",
               config::probability);
  section.choose(
      "targets", options.targets,
      "What keeps one prototype from taking all images; centering is DINO's, and needs a long run",
      {"centering", "sinkhorn"});
  section.read("center_momentum", options.center_momentum,
               "The share of the centre that a step keeps", config::probability);
  section.read("ibot_weight", options.ibot_weight,
               "Weight of the loss on masked patches, for transformers; DINOv2 has 1",
               config::at_least(0));
  section.read("koleo_weight", options.koleo_weight,
               "Weight of the loss that spreads a batch's features apart; DINOv2 has 0.1",
               config::at_least(0));
  options.masking.read(section);
  Builder found = builder<Dino>(options);
  found.head_modules = {"dino_head"};
  if (options.ibot_weight > 0) found.want = model::Want::maps;
  return found;
}

const Registry<Entry> dino_entry([] { return Entry{"dino", read_dino}; });

}  // namespace
}  // namespace swav::methods
