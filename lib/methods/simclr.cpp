// Chen et al., "A Simple Framework for Contrastive Learning of Visual Representations", 2020.

#include <cmath>
#include <limits>

#include "methods/registry.h"
#include "ops/gather.h"

namespace swav::methods {
namespace {

struct SimClrOptions {
  double temperature = 0.1;
};

class SimClr : public Method {
 public:
  SimClr(SimClrOptions options, const Context& context)
      : options_(options), ranks_(context.world.all()), head_(context.model.attach_projection()) {
    double crops = 0;
    for (const image::CropGroup& group : context.crops) crops += group.count;
    context.setup.kept.floats = 4 * crops * crops * context.batch_size;  // the logits, four times
  }

  // NT-Xent (equation 1) against the global batch. With more than two crops, it is averaged over
  // each of an anchor's other views as the positive.
  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor embeddings =
        head_.projection(features.pooled, step.pass);  // [images, crops, feature_dim]
    embeddings_ = embeddings.detach();
    const at::Tensor anchors = embeddings.flatten(0, 1);
    const at::Tensor everyones = ops::gather_with_gradient(anchors, ranks_).flatten(0, 1);
    const at::Tensor logits = anchors.div(options_.temperature).mm(everyones.t());
    logits.diagonal(ranks_.rank() * anchors.size(0))
        .fill_(-std::numeric_limits<double>::infinity());

    const at::Tensor other_views =
        embeddings.sum(1, /*keepdim=*/true).sub(embeddings).div(embeddings.size(1) - 1);
    const at::Tensor positives = embeddings.mul(other_views).sum(2).div(options_.temperature);
    return logits.logsumexp(1).mean().sub(positives.mean());
  }

  Diagnostics diagnostics() const override {
    if (!embeddings_.defined()) return {};
    return {.embeddings = embeddings_,
            .ln_k = std::log(ranks_.size() * embeddings_.size(0) * embeddings_.size(1) - 1),
            .collapse_remedies = "a higher method.temperature or a larger train.batch_size"};
  }

 private:
  SimClrOptions options_;
  const dist::Group& ranks_;
  const model::PrototypeHead& head_;
  at::Tensor embeddings_;  // of the last step
};

Builder read_simclr(config::Section section, int crops) {
  SimClrOptions options;
  require_two_crops(section, crops);
  read_temperature(section, options.temperature);
  return builder<SimClr>(options);
}

const Registry<Entry> simclr_entry([] { return Entry{"simclr", read_simclr}; });

}  // namespace
}  // namespace swav::methods
