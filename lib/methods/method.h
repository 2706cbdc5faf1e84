#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>

#include "config/resolved.h"
#include "dataset/image_set.h"
#include "distributed/world.h"
#include "model/head.h"
#include "state/state.h"

namespace swav::eval {
struct Extractor;
}  // namespace swav::eval

namespace swav::methods {

// What a method is built from. The references outlive it.
struct Context {
  const config::Resolved& config;
  const model::Options& model;
  const dataset::ImageSet& images;
  const dist::World& world;
  State& state;        // for its own tensors, whose names start with `method.`
  model::Scope scope;  // for its parameters
  at::Device device;
  uint64_t seed;
  int64_t features;    // of the backbone
  int64_t batch_size;  // over all ranks
  int64_t steps_per_epoch;

  at::TensorOptions on_device(at::ScalarType type) const {
    return at::TensorOptions(device).dtype(type);
  }
};

struct Step {
  int64_t number;                   // counts from 0
  std::span<const int64_t> images;  // the indices of the global batch
  std::span<const int64_t> shown;   // this rank's slice of it, with broken images replaced
  model::Pass& pass;
};

// Batches that go through the model without training it, in a shuffled order that starts again
// after the last image. Each of `crops` goes through backbone and head on its own.
struct FirstPass {
  int64_t batches;
  std::span<const int64_t> crops;
  model::Mode mode;
  const model::ProjectionHead& head;
  // Gets this rank's embeddings, [crops, images, feature_dim]. The step's number counts batches.
  std::function<void(const at::Tensor& embeddings, const Step& step)> use;
};

using Figures = std::vector<std::pair<std::string, double>>;

// What the health monitor may look at. Without embeddings it has nothing to say.
struct Vitals {
  at::Tensor embeddings;  // this rank's in the last step, detached: [images, crops, feature_dim]
  at::Tensor prototypes;  // detached [prototypes, feature_dim], if the method has any
  double ln_k = 0;        // the loss of guessing evenly among the K answers
  std::optional<int64_t> queue_step;   // the first in which a queue takes part
  std::string_view collapse_remedies;  // in the method's own keys; it reads on from "try"
};

// How a method that has held-out images is judged on them.
struct Judging {
  config::Duration every;
  std::string metric;  // the figure by which the best checkpoint is kept
  bool is_lower_better;
  uint64_t fingerprint;  // of the metric and the images: other scores do not compare
};

// A head and a loss over backbone features. The loop owns everything else.
class Method {
 public:
  virtual ~Method() = default;

  // Called once in a run's life, when the first weights are in place.
  virtual void start() {}

  // Long work before a step, such as at the start of an epoch. A signal may abandon it by throwing
  // Interrupted, so it must reach the same result when called again.
  virtual void prepare(int64_t /*step*/, const std::function<void(const FirstPass&)>& /*run*/) {}

  // The mean loss of this rank's images, from float32 [images, crops, features]. It leaves the
  // state alone, since the step may yet be rejected.
  virtual at::Tensor loss(const at::Tensor& features, const Step& step) = 0;

  virtual bool is_frozen(std::string_view /*parameter*/, int64_t /*step*/) const { return false; }

  // After the update. `accepted` is a bool scalar on the device, which must not be read; where it
  // is false the state must stay as it is.
  virtual void finish(const Step& /*step*/, const at::Tensor& /*accepted*/) {}

  // What follows from the options and the data, as `name: value` lines for --dry-run.
  virtual std::vector<std::string> describe() const { return {}; }

  // Added to each training line of the metrics.
  virtual Figures figures() const { return {}; }

  virtual Vitals vitals() const { return {}; }

  virtual std::optional<Judging> judging() const { return {}; }

  // The figures on its held-out images, on every rank. It changes no state.
  virtual Figures validate(const eval::Extractor& /*extractor*/) { return {}; }

  // What a reader of the weights needs to know of the head.
  virtual std::map<std::string, std::string> metadata() const { return {}; }

  // Its settings that cannot take effect or that suit the data badly, each with a remedy.
  virtual std::vector<std::string> advice(int64_t /*total_steps*/) const { return {}; }
};

// A method as its options have it, before there are images or a model.
struct Builder {
  std::function<std::unique_ptr<Method>(const Context&)> make;
  std::optional<double> label_share;  // for one that needs labels: the share of the images it uses
};

// The builder of a method that is constructed from its options and the context.
template <typename M, typename Options>
Builder builder(const Options& options) {
  return {[options](const Context& context) { return std::make_unique<M>(options, context); }};
}

}  // namespace swav::methods
