#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device/feed.h"
#include "eval/task_head.h"

namespace swav::methods {

// How a run is scored on held-out images, and which score makes a checkpoint the best.
struct Validation {
  std::vector<std::unique_ptr<eval::Evaluator>> evaluators;
  config::Duration every;
  std::string metric;  // with `val_` before it, as metrics.jsonl has it
  bool is_lower_better = false;
  uint64_t fingerprint = 0;  // of the metric and the images: other scores do not compare
};

// What a method tells the run as it is built.
struct Setup {
  std::vector<std::string> summary;  // what follows from its options and the data, as `name: value`
  std::vector<std::string> advice;   // on settings that cannot take effect or suit the data badly
  std::optional<Validation> validation;
  const model::Model* teacher = nullptr;            // to be scored beside the student
  std::shared_ptr<const dataset::Targets> targets;  // for training, in place of the images' own
  model::Kept kept;  // by the head and the loss, besides the outputs of linear layers
};

// What a method is built from. The references outlive it.
struct Context {
  const config::Resolved& config;
  const dataset::ImageSet& images;
  const dist::World& world;
  model::Model& model;  // It attaches its head, and names its other tensors `method.*`.
  Setup& setup;
  at::Device device;
  uint64_t seed;
  int64_t batch_size;  // over all ranks
  int64_t steps_per_epoch;
  int64_t total_steps;
  // The metadata of the checkpoint that the run will resume from, if any. All ranks call it.
  std::function<formats::Metadata()> saved;
  std::span<const image::CropGroup> crops;
  std::optional<fs::path> targets;  // data.targets

  int64_t feature_dim() const { return model.spec.options.feature_dim; }
  at::TensorOptions on_device(at::ScalarType type) const {
    return at::TensorOptions(device).dtype(type);
  }
};

struct Step {
  int64_t number;                   // counts from 0
  std::span<const int64_t> images;  // the indices of the global batch
  const device::Batch& batch;       // this rank's slice of it, with broken images replaced
  nn::Pass& pass;
  // Puts views through another network in training mode and in micro-batches, as this step does
  // through the model, but with no masks and no gradients.
  std::function<model::Features(const model::Model&, std::span<const at::Tensor> views)> apply;
};

// Batches that go through the model without training it, in a shuffled order that starts again
// after the last image. Each of `crops` goes through backbone and head on its own.
struct FirstPass {
  int64_t batches;
  std::span<const int64_t> crops;
  nn::Mode mode;
  const model::ProjectionHead& head;
  // Gets this rank's embeddings, [crops, images, feature_dim]. The step's number counts batches.
  std::function<void(const at::Tensor& embeddings, const Step& step)> use;
};

// What the run lends a method for long work before a step.
struct Preparation {
  std::function<void(const FirstPass&)> run;
  // Saves a checkpoint if the work has gone on for long. All ranks call it, with the state whole.
  std::function<void()> may_save;
  const device::Hardware& hardware;
  bool is_for_timing;  // Only the speed of the steps matters, so work that cannot affect it may go.
};

// A method's own metrics of each step, whose means are logged.
struct AveragedMetrics {
  std::span<const std::string_view> names;
  at::Tensor values;  // of the last step, the same on all ranks: float32 [names]
  // What shows in their means that nothing is being learned, or else nothing. It takes the place of
  // a loss that stays at ln K, and reads on from "for 300 steps".
  std::string (*collapse)(std::span<const double> means, double ln_k) = nullptr;
};

// What the health monitor may look at. Without embeddings it has nothing to say.
struct Diagnostics {
  at::Tensor embeddings;  // this rank's in the last step, detached: [images, crops, feature_dim]
  at::Tensor prototypes;  // detached [prototypes, feature_dim], if the method has any
  double ln_k = 0;        // the loss of guessing evenly among the K choices
  std::optional<int64_t> queue_step;   // the first in which a queue takes part
  std::string_view collapse_remedies;  // in the method's own keys; it reads on from "try"
  eval::Metrics metrics;               // added to each training line
  AveragedMetrics averaged;
};

// A head and a loss over backbone features. The loop owns everything else.
class Method {
 public:
  virtual ~Method() = default;

  // Called once in a run's life, when the initial weights are in place.
  virtual void start() {}

  // Long work before a step, such as at the start of an epoch. A signal may abandon it by throwing
  // Interrupted, so it must reach the same result when called again.
  virtual void prepare(int64_t /*step*/, const Preparation& /*preparation*/) {}

  // Before the model sees a step's batch, whose activations would be in the way of other work.
  virtual void begin(const Step& /*step*/) {}

  // What the model does not get of each view in that step, if anything. The loss must then take the
  // whole batch.
  virtual std::vector<nn::Masking> masks() const { return {}; }

  // The mean loss of this rank's images, from features as Model::encode() gives them. It leaves
  // the state alone, since the step may yet be rejected.
  virtual at::Tensor loss(const model::Features& features, const Step& step) = 0;

  // Whether that loss is a weighted mean of a term for each image. It may then be given one
  // micro-batch at a time, which bounds the head's memory and saves a forward pass.
  virtual bool is_mean_over_images() const { return false; }

  // The sum of those weights over a batch, as a scalar on the device. Undefined if they are equal.
  virtual at::Tensor total_weight(const device::Batch& /*batch*/) const { return {}; }

  virtual bool is_frozen(std::string_view /*parameter*/, int64_t /*step*/) const { return false; }

  // After the update. `accepted` is a bool scalar on the device, which must not be read; where it
  // is false the state must stay as it is.
  virtual void finish(const Step& /*step*/, const at::Tensor& /*accepted*/) {}

  virtual Diagnostics diagnostics() const { return {}; }
};

// A method as its options have it, before there are images or a model.
struct Builder {
  std::function<std::unique_ptr<Method>(const Context&)> make;
  model::Want want = model::Want::pooled;
  // `init` keeps their learning rate high where it lowers the backbone's.
  std::vector<std::string> head_modules = {"projection_head"};

  // For a method that needs labels: opens that share of the images, with their labels.
  std::function<dataset::ImageSet(const eval::LabelledImages&, double share, uint64_t seed)> open;
  double label_share = 1;
  bool is_dense = false;  // Its labels are masks or boxes.
};

// The builder of a method that is constructed from its options and the context.
template <typename M, typename Options>
Builder builder(const Options& options) {
  return {[options](const Context& context) { return std::make_unique<M>(options, context); }};
}

}  // namespace swav::methods
