#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "eval/evaluator.h"
#include "ops/gather.h"

namespace swav::eval {
namespace {

// [4, this rank's images]: the loss, top-1 and top-5 hits, and 1. The holders of the classes
// score each other's images, padded to `rows`.
at::Tensor score_rows(const model::Head& head, const Labelled& own, int64_t rows, int64_t classes,
                      model::Pass& pass) {
  const dist::Group& holders = head.holders();
  const int64_t images = own.labels.size(0);
  const auto everyones = [&](const at::Tensor& tensor) {
    const at::Tensor padded = tensor.new_zeros({rows, tensor.size(1)});
    padded.narrow(0, 0, images).copy_(tensor);
    return holders.gather(padded).flatten(0, 1);
  };
  const at::Tensor logits = head.scores(everyones(own.features), pass);
  const at::Tensor labels = everyones(own.labels.unsqueeze(1));
  const dist::Share share = dist::Share::of(classes, holders);
  const at::Tensor columns = at::arange(share.begin, share.end(), labels.options());

  const at::Tensor truth = at::where(columns.eq(labels), logits, 0).sum(1, /*keepdim=*/true);
  const at::Tensor losses = ops::cross_entropy(logits, truth.squeeze(1), classes, 0, holders);
  holders.sum(truth);
  // Of equal scores the first class wins, so a classifier that says nothing scores only chance.
  const at::Tensor ahead = at::where(columns.lt(labels), logits.ge(truth), logits.gt(truth)).sum(1);
  holders.sum(ahead);
  const at::Tensor is_sound = losses.isfinite();
  return at::stack({losses, ahead.lt(1).logical_and(is_sound).to(at::kFloat),
                    ahead.lt(5).logical_and(is_sound).to(at::kFloat),
                    losses.new_ones(losses.sizes())})
      .narrow(1, holders.rank() * rows, images)
      .to(at::kDouble);
}

class ClassifierEvaluator : public Evaluator {
 public:
  explicit ClassifierEvaluator(dataset::ImageSet images) : images_(std::move(images)) {}

  const dataset::ImageSet& images() const override { return images_; }

 private:
  Metrics score(const Extractor& extractor) override {
    const model::Head& head = *extractor.model.head;
    model::Pass pass(model::Mode::evaluate, extractor.hardware.type);
    const int64_t classes = std::ssize(images_.classes());
    const at::Tensor sums = at::zeros({4, classes}, at::kDouble);
    const int64_t rows = std::min(extractor.batch_size, head.images_at_once());
    extractor.for_each_batch(images_, [&](const FeatureBatch& batch) {
      const Labelled own = batch.labelled(images_);
      for (int64_t first = 0; first < extractor.batch_size; first += rows) {
        const Labelled part{own.features.slice(0, first, first + rows),
                            own.labels.slice(0, first, first + rows)};
        sums.index_add_(1, part.labels.cpu(), score_rows(head, part, rows, classes, pass).cpu());
      }
    });
    extractor.world.host().sum(sums);
    const at::Tensor totals = sums.sum(1);
    const auto* sum = totals.const_data_ptr<double>();
    const double count = sum[3];
    if (count == 0) throw InputError("no image in {} is readable", images_.source().string());
    return {{"loss", sum[0] / count},
            {"top1", 100 * sum[1] / count},
            {"top5", 100 * sum[2] / count},
            {"mean_class_top1", 100 * sums[1].div(sums[3]).nanmean().item<double>()},
            {"images", count}};
  }

  dataset::ImageSet images_;
};

}  // namespace

std::unique_ptr<Evaluator> classifier_evaluator(dataset::ImageSet images) {
  return std::make_unique<ClassifierEvaluator>(std::move(images));
}

}  // namespace swav::eval
