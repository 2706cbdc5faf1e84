#include "fit/patch_classifier.h"

#include <cmath>
#include <ranges>

#include <ATen/ops/linear.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include "base/counter.h"
#include "base/error.h"
#include "eval/few_shot.h"
#include "launch/signals.h"

namespace swav::commands {
namespace {

constexpr int64_t patches_for_each_pooled = 200;
constexpr int64_t patches_at_once = 1 << 14;
constexpr int steps = 40;
constexpr double learning_rate = 0.02;
constexpr double penalty_for_each_image = 0.4;
constexpr double floor_quantile = 0.9;
constexpr int fits = eval::fold_count + 1;  // The last has all the images.

// A parameter, with its gradient and the moments of Kingma and Ba's Adam.
struct Learned {
  at::Tensor value;
  at::Tensor gradient = at::zeros_like(value);
  at::Tensor mean = at::zeros_like(value);
  at::Tensor square = at::zeros_like(value);

  void step(int number) const {
    mean.lerp_(gradient, 0.1);
    square.lerp_(gradient.square(), 0.001);
    value.addcdiv_(mean, square.div(1 - std::pow(0.999, number)).sqrt().add(1e-8),
                   -learning_rate / (1 - std::pow(0.9, number)));
    gradient.zero_();
  }
};

// [images, fits, 1]: how much each image counts in each fit.
at::Tensor image_weights(const at::Tensor& labels, int64_t classes, std::span<const int> folds) {
  const at::Tensor numbers = at::tensor(at::ArrayRef(folds.data(), folds.size()));
  std::vector<at::Tensor> columns;
  for (int fit = 0; fit < fits; ++fit) {
    const at::Tensor is_used = numbers.ne(fit);
    columns.push_back(
        eval::balancing_weights(labels.masked_select(is_used), classes).take(labels).mul(is_used));
  }
  return at::stack(columns, 1).unsqueeze(2);
}

// From `logits` [images, classes]. A class of good parts scores about as highly on the faulty ones,
// which are good in most places, so its floor hides its patches.
std::vector<double> evidence_floors(const at::Tensor& logits, const at::Tensor& labels) {
  std::vector<double> floors(logits.size(1));
  for (int64_t label = 0; label < logits.size(1); ++label) {
    const at::Tensor elsewhere = logits.select(1, label).masked_select(labels.ne(label));
    floors[label] = elsewhere.quantile(floor_quantile).item<double>();
  }
  return floors;
}

}  // namespace

// All the folds are fitted side by side, since a step's cost is in reading the patches.
FittedPatchClassifier fit_patch_classifier(std::span<const at::Tensor> copies,
                                           const at::Tensor& labels, int64_t classes,
                                           std::span<const int> folds) {
  const at::Tensor& patches = copies.front();
  const int64_t images = patches.size(0);
  const int64_t cells = patches.size(1);
  FittedPatchClassifier result{
      .pooled = std::max<int64_t>(std::llround(1.0 * cells / patches_for_each_pooled), 1),
      .penalty = penalty_for_each_image * images};
  const at::Tensor weights =
      image_weights(labels, classes, folds).div(std::ssize(copies)).to(patches.device());
  const at::Tensor wanted = at::one_hot(labels, classes).unsqueeze(1).to(patches.options());
  Learned weight{patches.new_zeros({fits * classes, patches.size(2)})};
  Learned bias{patches.new_zeros({fits, classes})};
  const at::Tensor logits = patches.new_zeros({images, fits, classes});
  const int64_t at_once = std::max<int64_t>(patches_at_once / cells, 1);
  Counter counter("cross-validating on", images * steps);
  for (int step = 0; step <= steps; ++step) {
    launch::throw_if_stopped();
    // It starts from all patches, since at first the highest scores are those of any patch.
    const double narrowed = std::min(2.0 * step / steps, 1.0);
    const int64_t count = std::llround(cells * std::pow(1.0 * result.pooled / cells, narrowed));
    weight.gradient.add_(weight.value, result.penalty);
    // Backwards, so that the logits that remain are those of the first.
    for (const at::Tensor& copy : copies | std::views::reverse) {
      for (int64_t first = 0; first < images; first += at_once) {
        const auto part = [&](const at::Tensor& all) {
          return all.slice(0, first, first + at_once);
        };
        const at::Tensor scores = at::linear(part(copy), weight.value);
        const auto [highest, places] = scores.topk(count, 1, /*largest=*/true, /*sorted=*/false);
        part(logits).copy_(highest.mean(1).view({-1, fits, classes}).add(bias.value));
        const at::Tensor slopes = part(logits).softmax(2).sub(part(wanted)).mul(part(weights));
        bias.gradient.add_(slopes.sum(0));
        scores.zero_().scatter_(1, places,
                                slopes.div(count).flatten(1).unsqueeze(1).expand_as(places));
        weight.gradient.addmm_(scores.flatten(0, 1).t(), part(copy).flatten(0, 1));
      }
    }
    if (step == steps) break;
    weight.step(step + 1);
    bias.step(step + 1);
    counter.show(images * (step + 1));
  }
  result.weight = weight.value.slice(0, -classes).clone();
  result.bias = bias.value[-1].clone();
  result.evidence_floors = evidence_floors(logits.select(1, -1).cpu(), labels);
  const at::Tensor best = logits.argmax(2).cpu();
  for (int64_t image = 0; image < images; ++image)
    result.guesses.push_back(
        folds[image] < 0 ? -1 : best.const_data_ptr<int64_t>()[image * fits + folds[image]]);
  return result;
}

}  // namespace swav::commands
