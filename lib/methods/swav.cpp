// Caron et al., "Unsupervised Learning of Visual Features by Contrasting Cluster Assignments",
// 2020.

#include <cmath>

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include "base/log.h"
#include "methods/registry.h"
#include "ops/losses/sinkhorn.h"
#include "ops/losses/swapped_loss.h"

namespace swav::methods {
namespace {

constexpr int64_t most_prototypes_for_an_image = 4;  // in Sinkhorn, before advice is given

struct SwavOptions {
  int64_t prototypes = 3000;
  double temperature = 0.1;
  double epsilon = 0.05;
  int sinkhorn_iterations = 3;
  std::vector<int64_t> assign_crops = {0, 1};
  config::Duration freeze_prototypes = config::epochs(1);
  config::Duration hard_assignments = config::steps(0);
  int64_t queue_length = 0;
  config::Duration queue_start = config::epochs(15);
  bool queue_first_pass = false;
};

// A ring of the last batches' embeddings. Each rank keeps its slice of every batch.
class Queue {
 public:
  Queue(const Context& context, int64_t crops, int64_t batches)
      : rows_(context.model.state.add(
            {.name = "method.queue",
             .tensor = at::zeros(
                 {crops, batches, context.batch_size / context.world.size(), context.feature_dim()},
                 context.on_device(at::kFloat)),
             .sharding = State::Sharding{.dim = 2, .total = context.batch_size}})),
        pushed_(context.model.state.add(
            {"method.queue_pushed", at::zeros({1}, context.on_device(at::kLong))})) {}

  int64_t batches() const { return rows_.size(1); }
  at::Tensor rows() const { return rows_.flatten(1, 2); }  // [crops, images, feature_dim]

  // Rejected steps add nothing, so only the device knows. It is asked just while the queue fills.
  bool is_full() {
    is_full_ = is_full_ || pushed_.item<int64_t>() >= batches();
    return is_full_;
  }

  void push(const at::Tensor& embeddings, const at::Tensor& accepted) {
    const at::Tensor place = pushed_.remainder(batches());
    rows_.index_copy_(1, place,
                      at::where(accepted, embeddings.unsqueeze(1), rows_.index_select(1, place)));
    pushed_.add_(accepted);
  }

  void put(int64_t batch, const at::Tensor& embeddings) {
    rows_.select(1, batch).copy_(embeddings);
    if (batch + 1 == batches()) pushed_.fill_(batches());
  }

  void clear() { pushed_.zero_(); }

 private:
  at::Tensor rows_;  // [crops, batches, images of this rank, feature_dim]
  at::Tensor pushed_;
  bool is_full_ = false;
};

class Swav : public Method {
 public:
  Swav(SwavOptions options, const Context& context)
      : options_(std::move(options)),
        context_(context),
        head_(context.model.attach_projection({{"prototypes.weight", options_.prototypes}})),
        prototypes_(head_.prototypes.at(0)) {
    if (const int64_t batches = options_.queue_length / context.batch_size; batches > 0) {
      queue_.emplace(context, std::ssize(options_.assign_crops), batches);
    }
    context.setup.summary.push_back(queue_ ? fmt::format("queue: {} images, from step {}",
                                                         queue_->batches() * context.batch_size,
                                                         steps(options_.queue_start))
                                           : "queue: 0 images");
    advise();
  }

  void start() override { prototypes_.detach().copy_(nn::unit_length(prototypes_.detach())); }

  void prepare(int64_t step, const Preparation& preparation) override {
    if (queue_ && !has_queue(step)) queue_->clear();  // A branch may have put its start off.
    if (!options_.queue_first_pass || !has_queue(step) || queue_->is_full()) return;
    preparation.run({.batches = queue_->batches(),
                     .crops = options_.assign_crops,
                     .mode = nn::Mode::recompute,
                     .head = head_.projection,
                     .use = [&](const at::Tensor& embeddings, const Step& at) {
                       queue_->put(at.number, embeddings);
                     }});
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor embeddings =
        head_.projection(features.pooled, step.pass).transpose(0, 1).contiguous();
    const at::Tensor scores = embeddings.matmul(prototypes_.t());  // [crops, images, prototypes]
    embeddings_ = embeddings.detach().transpose(0, 1);
    assigned_ = assigned_crops(embeddings);
    return ops::swapped_loss(scores, codes(scores, step.number), options_.assign_crops,
                             options_.temperature);
  }

  bool is_frozen(std::string_view parameter, int64_t step) const override {
    return parameter == "prototypes.weight" && step < steps(options_.freeze_prototypes);
  }

  void finish(const Step& step, const at::Tensor& accepted) override {
    const at::Tensor prototypes = prototypes_.detach();
    prototypes.copy_(at::where(accepted, nn::unit_length(prototypes), prototypes));
    if (has_queue(step.number)) queue_->push(assigned_, accepted);
  }

  Diagnostics diagnostics() const override {
    return {.embeddings = embeddings_,
            .prototypes = prototypes_.detach(),
            .ln_k = std::log(options_.prototypes),
            .queue_step = queue_ ? std::optional(queue_step()) : std::nullopt,
            .collapse_remedies =
                "a lower method.epsilon such as 0.03, a longer "
                "method.freeze_prototypes or fewer method.prototypes"};
  }

 private:
  void advise() const {
    const int64_t total_steps = context_.total_steps;
    const auto say = [&](std::string_view key, const std::string& problem) {
      context_.setup.advice.push_back(context_.config.mention(key) + ' ' + problem);
    };
    const int64_t images = context_.images.size();
    const int64_t batch = context_.batch_size;
    const int64_t queued = queue_ ? queue_->batches() * batch : 0;
    const int64_t prototypes = options_.prototypes;
    if (prototypes > images) {
      say("method.prototypes", fmt::format("is {}, more than the {} images; try {:.0f}", prototypes,
                                           images, std::max(2.0, std::sqrt(images))));
    } else if (prototypes > most_prototypes_for_an_image * (batch + queued)) {
      say("method.prototypes",
          fmt::format("is {}, but Sinkhorn shares them among only {} images, which blurs the "
                      "targets; set method.queue_length={}, or use fewer",
                      prototypes, batch + queued, prototypes / batch * batch));
    }
    if (!queue_ && options_.queue_length > 0) {
      say("method.queue_length",
          fmt::format("is rounded down to whole batches, so there is no queue; make it {} or more",
                      batch));
    }
    if (queued > images) {
      say("method.queue_length",
          fmt::format("is more than the {} images, so it holds stale copies; shorten it", images));
    }
    if (queue_ && steps(options_.queue_start) <= total_steps && queue_step() >= total_steps) {
      say("method.queue_start",
          fmt::format("leaves the queue unused: it is full at step {}, and the run has {}; start "
                      "it sooner",
                      queue_step(), total_steps));
    }
    if (const int64_t frozen = steps(options_.freeze_prototypes);
        frozen > total_steps / 2 && frozen <= total_steps) {
      say("method.freeze_prototypes",
          fmt::format("is {} of the run's {} steps, which leaves them little time to learn; try {} "
                      "steps",
                      frozen, total_steps, total_steps / 20));
    }
  }

  int64_t queue_step() const {
    return steps(options_.queue_start) + (options_.queue_first_pass ? 0 : queue_->batches());
  }
  int64_t steps(const config::Duration& duration) const {
    return duration.steps(context_.steps_per_epoch);
  }
  bool has_queue(int64_t step) const { return queue_ && step >= steps(options_.queue_start); }

  at::Tensor assigned_crops(const at::Tensor& all_crops) const {
    std::vector<at::Tensor> crops;
    crops.reserve(options_.assign_crops.size());
    for (const int64_t crop : options_.assign_crops) crops.push_back(all_crops.detach()[crop]);
    return at::stack(crops);
  }

  // The targets Q of equation 3: [assigned crops, images, prototypes].
  at::Tensor codes(const at::Tensor& scores, int64_t step) {
    const c10::NoGradGuard no_gradients;
    const bool uses_queue = has_queue(step) && queue_->is_full();
    if (uses_queue && (is_awaited_ || step == queue_step()))
      log::info("the queue of {} images joins Sinkhorn at step {}",
                queue_->batches() * context_.batch_size, step + 1);
    is_awaited_ = !uses_queue;
    const at::Tensor candidates =
        uses_queue ? at::cat({queue_->rows(), assigned_}, 1).matmul(prototypes_.t())
                   : assigned_crops(scores);
    at::Tensor soft = ops::sinkhorn(candidates, options_.epsilon, options_.sinkhorn_iterations,
                                    /*keep=*/scores.size(1), context_.world.all());
    if (step >= steps(options_.hard_assignments)) return soft;
    return at::zeros_like(soft).scatter_(2, soft.argmax(2, /*keepdim=*/true), 1);
  }

  SwavOptions options_;
  Context context_;
  const model::PrototypeHead& head_;
  at::Tensor prototypes_;  // [prototypes, feature_dim], of unit length between steps
  std::optional<Queue> queue_;
  bool is_awaited_ = false;  // whether the last step went without it
  at::Tensor embeddings_;    // this step's: [images, crops, feature_dim]
  at::Tensor assigned_;      // of those: [assigned crops, images, feature_dim]
};

Builder read_swav(config::Section section, int crops) {
  using config::between;
  SwavOptions options;
  require_two_crops(section, crops);
  section.read("prototypes", options.prototypes, "How many clusters to learn", between(2, 1 << 24));
  read_temperature(section, options.temperature);
  section.read("epsilon", options.epsilon, "How soft Sinkhorn's assignments are", config::above(0));
  section.read("sinkhorn_iterations", options.sinkhorn_iterations,
               "Rounds of balancing the prototypes' shares", between(1, 1000));
  read_assign_crops(section, options.assign_crops, crops);
  section.read("freeze_prototypes", options.freeze_prototypes,
               "How long the prototypes stay as they start");
  section.read("hard_assignments", options.hard_assignments,
               "How long each target is its best prototype alone, from the start");
  section.read("queue_length", options.queue_length,
               "Earlier images that join Sinkhorn, over all ranks; rounded down to whole batches",
               between(0, 1 << 24));
  config::Option& start =
      section.read("queue_start", options.queue_start, "When the queue begins to fill");
  if (options.queue_length == 0) start.duration.reset();  // It cannot be too long.
  section.read("queue_first_pass", options.queue_first_pass,
               "Fill the queue at once by a pass without training, not step by step");
  Builder found = builder<Swav>(options);
  found.head_modules.emplace_back("prototypes");
  return found;
}

const Registry<Entry> swav_entry([] { return Entry{"swav", read_swav}; });

}  // namespace
}  // namespace swav::methods
