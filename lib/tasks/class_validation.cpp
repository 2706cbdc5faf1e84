#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "tasks/softmax.h"
#include "tasks/validation.h"

namespace swav::tasks {
namespace {

// Sums over this rank's images of loss, top-1 and top-5 hits, and 1. The holders of the classes
// score each other's images, padded to `rows`.
at::Tensor tally(const Head& head, const eval::Labelled& own, int64_t rows, int64_t classes,
                 model::Pass& pass) {
  const dist::Group& holders = head.holders();
  const int64_t images = own.labels.size(0);
  const auto everyones = [&](const at::Tensor& tensor) {
    const at::Tensor padded = tensor.new_zeros({rows, tensor.size(1)});
    padded.narrow(0, 0, images).copy_(tensor);
    return holders.gather(padded).flatten(0, 1);
  };
  const at::Tensor logits = head.logits(everyones(own.features), pass);
  const at::Tensor labels = everyones(own.labels.unsqueeze(1));
  const dist::Share share = dist::Share::of(classes, holders);
  const at::Tensor columns = at::arange(share.begin, share.end(), labels.options());

  const at::Tensor truth = at::where(columns.eq(labels), logits, 0).sum(1, /*keepdim=*/true);
  const at::Tensor losses = cross_entropy(logits, truth.squeeze(1), classes, 0, holders);
  holders.sum(truth);
  // Of equal scores the first class wins, so a classifier that says nothing scores only chance.
  const at::Tensor ahead = at::where(columns.lt(labels), logits.ge(truth), logits.gt(truth)).sum(1);
  holders.sum(ahead);
  const at::Tensor is_sound = losses.isfinite();
  return at::stack({losses, ahead.lt(1).logical_and(is_sound).to(at::kFloat),
                    ahead.lt(5).logical_and(is_sound).to(at::kFloat),
                    losses.new_ones(losses.sizes())})
      .narrow(1, holders.rank() * rows, images)
      .to(at::kDouble)
      .sum(1);
}

class ClassValidation : public Validation {
 public:
  explicit ClassValidation(dataset::ImageSet images) : images_(std::move(images)) {}

  Figures score(const Head& head, const eval::Extractor& extractor) override {
    model::Pass pass(model::Mode::evaluate, extractor.hardware.type);
    at::Tensor sums =
        at::zeros({4}, at::TensorOptions(extractor.hardware.device).dtype(at::kDouble));
    const int64_t classes = std::ssize(images_.classes());
    const int64_t rows = std::min(extractor.batch_size, images_for_logits(classes));
    extractor.for_each_batch(images_, [&](const eval::FeatureBatch& batch) {
      if (!has_scored_) eval::name_broken(batch.broken, images_, "validation leaves out");
      const eval::Labelled own = batch.labelled(images_);
      for (int64_t first = 0; first < extractor.batch_size; first += rows) {
        sums.add_(tally(
            head,
            {own.features.slice(0, first, first + rows), own.labels.slice(0, first, first + rows)},
            rows, classes, pass));
      }
    });
    has_scored_ = true;
    sums = sums.cpu();
    extractor.world.host().sum(sums);
    const auto* sum = sums.const_data_ptr<double>();
    const double count = sum[3];
    if (count == 0) throw InputError("no image in {} is readable", images_.source().string());
    return {{"loss", sum[0] / count},
            {"top1", 100 * sum[1] / count},
            {"top5", 100 * sum[2] / count},
            {"images", count}};
  }

  const dataset::ImageSet& images() const override { return images_; }
  uint64_t fingerprint() const override { return images_.fingerprint(); }
  std::vector<std::string> notes() const override { return images_.notes(); }

 private:
  dataset::ImageSet images_;
  bool has_scored_ = false;
};

}  // namespace

std::unique_ptr<Validation> validate_classes(dataset::ImageSet images) {
  return std::make_unique<ClassValidation>(std::move(images));
}

}  // namespace swav::tasks
