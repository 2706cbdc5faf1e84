#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "eval/evaluator.h"
#include "ops/gather.h"

namespace swav::eval {
namespace {

// [3, this rank's images]: the loss, the top-5 hit, and the class that it got or -1. The holders of
// the classes score each other's images, padded to `rows`.
at::Tensor score_rows(const model::Head& head, const Labelled& own, int64_t rows, int64_t classes,
                      nn::Pass& pass) {
  const dist::Group& holders = head.holders();
  const int64_t images = own.labels.size(0);
  const auto everyones = [&](const at::Tensor& tensor) {
    const at::Tensor padded = tensor.new_zeros({rows, tensor.size(1)});
    padded.narrow(0, 0, images).copy_(tensor);
    return holders.gather(padded).flatten(0, 1);
  };
  const at::Tensor logits = head.scores(everyones(own.features), pass).tensor();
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
  // A rank may hold no class.
  const auto [tops, places] = at::constant_pad_nd(logits, {0, 1}, -INFINITY).max(1);
  const at::Tensor winners = holders.gather(tops).argmax(0, /*keepdim=*/true);
  const at::Tensor guesses = holders.gather(places.add(share.begin)).gather(0, winners)[0];
  return at::stack({losses.to(at::kDouble), ahead.lt(5).logical_and(is_sound).to(at::kDouble),
                    at::where(is_sound, guesses, -1).to(at::kDouble)})
      .narrow(1, holders.rank() * rows, images)
      .cpu();
}

class ClassifierEvaluator : public Evaluator {
 public:
  using Evaluator::Evaluator;

 private:
  Metrics score(const Extractor& extractor) override {
    const model::Head& head = *extractor.model.head;
    nn::Pass pass(nn::Mode::evaluate, extractor.hardware.type);
    const int64_t classes = std::ssize(images().classes());
    const at::Tensor sums = at::zeros({2}, at::kDouble);
    std::vector<Outcome> outcomes;
    const int64_t rows = std::min(extractor.batch_size, head.images_at_once());
    extractor.with_fixed_precision().for_head().for_each_batch(
        images(), [&](const FeatureBatch& batch) {
          const Labelled own = batch.labelled(images());
          for (int64_t first = 0; first < extractor.batch_size; first += rows) {
            const Labelled part{own.features.slice(0, first, first + rows),
                                own.labels.slice(0, first, first + rows)};
            const at::Tensor scored = score_rows(head, part, rows, classes, pass);
            sums.add_(scored.slice(0, 0, 2).sum(1));
            for (int64_t row = 0; row < scored.size(1); ++row) {
              const int64_t image = batch.images[first + row];
              outcomes.push_back({image, images().label(image), scored[2][row].item<int64_t>()});
            }
          }
        });
    extractor.world.host().sum(sums);
    const Confusion& confusion = note_outcomes(outcomes, extractor.world);
    const auto count = static_cast<double>(confusion.images());
    if (count == 0) throw InputError("no image in {} is readable", images().source().string());
    Metrics metrics = {{"loss", sums[0].item<double>() / count},
                       {"top1", confusion.top1()},
                       {"top5", 100 * sums[1].item<double>() / count},
                       {"mean_class_top1", confusion.balanced_accuracy()},
                       {"majority_top1", confusion.majority_top1()},
                       {"images", count}};
    if (classes > Confusion::most_classes_shown) return metrics;
    for (const Confusion::Class& own : confusion.classes()) {
      if (const std::optional<double> recall = own.recall())
        metrics.emplace_back(metric_of_class("recall", own.name), *recall);
      if (const std::optional<double> precision = own.precision())
        metrics.emplace_back(metric_of_class("precision", own.name), *precision);
    }
    return metrics;
  }
};

}  // namespace

std::unique_ptr<Evaluator> classifier_evaluator(dataset::ImageSet images) {
  return std::make_unique<ClassifierEvaluator>(std::move(images));
}

}  // namespace swav::eval
