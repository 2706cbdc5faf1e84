#include "predict/evidence.h"

#include <cmath>

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "image/crops/renderer.h"
#include "ops/convolution.h"

namespace swav::commands {
namespace {

// The colour scale ends at an image's largest lead in logits, or here, so that a weak one stays
// faint.
constexpr double least_full_lead = 2;

class Evidence : public eval::DenseHead {
 public:
  Evidence(const eval::TaskHead& classifier, image::View view)
      : DenseHead("", classifier.outputs), classifier_(classifier), view_(view) {}

  std::vector<image::Geometry> windows(const image::Image& image) const override {
    return {image::crop_for(view_, image).geometry};
  }

  // What the classifier scores, and then each cell's lead of the winning class over all others,
  // and over its own floor.
  at::Tensor outputs_for(const model::Features& features, nn::Pass& pass) const override {
    const at::Tensor pooled = classifier_.pool(features, pass);
    const at::Tensor cells = classifier_.evidence(features, pass).flatten(2);
    const at::Tensor winners = classifier_.scores(pooled, pass)
                                   .tensor()
                                   .argmax(1)
                                   .view({-1, 1, 1})
                                   .expand({-1, 1, cells.size(2)});
    std::vector<double> floors = classifier_.evidence_floors();
    floors.resize(cells.size(1), -INFINITY);
    const at::Tensor own_floors = at::tensor(floors).to(cells.options()).take(winners);
    const at::Tensor rivals = cells.scatter(1, winners, own_floors).amax(1);
    return at::cat({pooled, cells.gather(1, winners).squeeze(1).sub(rivals)}, 1);
  }

  std::vector<std::string> columns() const override { return classifier_.columns(); }
  bool draws_heat() const override { return true; }

  std::vector<std::string> files_for(const eval::OutputPaths& paths) const override {
    return {paths.name("heatmaps", ".png"), paths.name("overlays", ".jpg")};
  }

  eval::Prediction predict_dense(const model::Model& model, const eval::DenseImage& image,
                                 const eval::OutputPaths& paths) const override {
    const at::Tensor& both = image.outputs.front();
    if (!formats::is_finite(both.cpu()))
      throw Error("the logits of {} are not finite; try --precision fp32", paths.file_name);
    const int64_t width = model.backbone->features() + classifier_.pooled_columns();
    nn::Pass pass(nn::Mode::evaluate, at::kFloat);
    eval::Prediction prediction = classifier_.predict(both.slice(1, 0, width), pass).at(0);
    const int64_t side = std::llround(std::sqrt(both.size(1) - width));
    const at::Tensor leads = both.slice(1, width).view({1, 1, side, side});
    const at::Tensor map = leads.mul(2).div(leads.max().clamp_min(least_full_lead));
    prediction.picture =
        paths.show_heat(on_whole_image(map.cpu(), image.source.image),
                        image::false_colour(image.source.image, model.spec.reading));
    return prediction;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const eval::LabelledImages& data) const override {
    return classifier_.evaluator(data);
  }

 private:
  // There is no evidence in the margins of a center crop.
  at::Tensor on_whole_image(const at::Tensor& map, const image::Image& image) const {
    if (view_.is_whole()) return map;
    const image::Geometry seen = windows(image).front();
    const auto [left, top] = seen.to_image({0, 0});
    const auto [right, bottom] = seen.to_image({1.0 * view_.size, 1.0 * view_.size});
    const at::Tensor whole = at::zeros({1, 1, image.height, image.width});
    const at::Tensor part = whole.slice(2, std::llround(top), std::llround(std::ceil(bottom)))
                                .slice(3, std::llround(left), std::llround(std::ceil(right)));
    if (part.numel() > 0) part.copy_(ops::resize(map, part.size(2), part.size(3), false));
    return whole;
  }

  const eval::TaskHead& classifier_;
  image::View view_;
};

}  // namespace

std::unique_ptr<eval::DenseHead> with_evidence(const model::Model& model) {
  const eval::TaskHead& head = *eval::task_head(model);
  if (!head.has_evidence())
    throw InputError(
        "--evidence is for a classifier from `swav-train fit`, or one with method.head: linear, "
        "and "
        "{} has another head; leave it out",
        model.file.string());
  return std::make_unique<Evidence>(head, model.spec.view);
}

}  // namespace swav::commands
