#include "tasks/anomaly/detector.h"

#include <cmath>

#include <ATen/ops/cat.h>

#include "image/crops/renderer.h"
#include "image/drawing.h"
#include "tasks/anomaly/evaluator.h"
#include "tasks/task.h"

namespace swav::tasks {
namespace {

constexpr double scored_share = 0.01;  // of an image's patches

const weights::Key<weights::Lines> normal_key("normal_class",
                                              "The name of an anomaly detector's good images");

std::vector<std::string> verdicts() { return {"normal", "anomaly"}; }

class AnomalyDetector : public eval::DenseHead {
 public:
  AnomalyDetector(model::Model& model, PatchStages stages, int64_t width, int64_t rows,
                  std::string normal_class)
      : DenseHead("anomaly", {.classes = verdicts()}),
        patches_(model, stages, width),
        bank_(model.head_scope() / bank_module, width, rows, nn::Init::constant(0),
              nn::Init::constant(0)),
        view_(anomaly_view(*model.backbone, stages, model.spec.view.size)),
        scored_(scored_patches(*model.backbone, stages, model.spec.view.size)),
        normal_class_(std::move(normal_class)) {}

  std::optional<image::DenseView> dense_view() const override { return view_; }

  std::vector<image::Geometry> windows(const image::Image& image) const override {
    return {whole_in(view_, image)};
  }

  // The heat maps, whose highest value is the image's score. They go one at a time, since each
  // patch has a product with the whole bank.
  at::Tensor outputs_for(const model::Features& features, nn::Pass& /*pass*/) const override {
    std::vector<at::Tensor> all;
    for (int64_t image = 0; image < features.maps.front().size(0); ++image) {
      std::vector<nn::Value> own;
      own.reserve(features.maps.size());
      for (const at::Tensor& map : features.maps) own.emplace_back(map.narrow(0, image, 1));
      all.push_back(judge(own).map.tensor());
    }
    return at::cat(all);
  }

  std::vector<std::string> columns() const override { return {"class", "score"}; }
  bool draws_heat() const override { return true; }

  std::optional<eval::ScoreScale> scale() const override {
    return eval::ScoreScale{1, 2, "anomalous image"};
  }

  std::vector<std::string> files_for(const eval::OutputPaths& paths) const override {
    return {paths.name("heatmaps", ".png"), paths.name("overlays", ".jpg")};
  }

  eval::Prediction predict_dense(const model::Model& model, const eval::DenseImage& image,
                                 const eval::OutputPaths& paths) const override {
    const double score = anomaly_score(image);
    if (!std::isfinite(score))
      throw Error("the score of {} is not finite; try --precision fp32", paths.file_name);
    const std::string& verdict = outputs.classes[score > 1];
    return {.cells = {verdict, fmt::format("{:.6f}", score)},
            .caption = fmt::format("{}, {:.2f}", verdict, score),
            .certainty = -score,
            .picture = paths.show_heat(image.outputs.front(),
                                       image::false_colour(image.source.image, model.spec.reading)),
            .findings = {.right = {score}}};
  }

  std::optional<eval::Truth> find_truth(const LabelledImages& data) const override {
    std::shared_ptr<const AnomalyTruth> truth;
    try {
      truth = std::make_shared<AnomalyTruth>(data, normal_class_);
    } catch (const InputError&) {
      // Most folders have no labels, and subfolders may be days or machines.
      if (data.annotations || !data.normal_class.empty()) throw;
      return std::nullopt;
    }
    return eval::Truth{truth->images(),
                       [this, truth](const model::Model& model, const eval::DenseImage& image,
                                     const eval::OutputPaths& paths, int64_t own) {
                         return predict_beside(model, image, paths, *truth, own);
                       }};
  }

  std::vector<model::Output> exported(const nn::Value& input,
                                      const model::Encoded<nn::Value>& features,
                                      nn::Pass& /*pass*/) const override {
    const auto [score, map] = judge(features.maps);
    return {{"score", reshape(score, {-1}), {}},
            {"heatmap", resize(map, input), {1, model::Output::any, model::Output::any}}};
  }

  formats::Metadata metadata() const override {
    return anomaly_metadata(patches_.stages, normal_class_);
  }

  std::unique_ptr<eval::Evaluator> evaluator(const LabelledImages& data) const override {
    return anomaly_evaluator(*this, AnomalyTruth(data, normal_class_));
  }

 private:
  struct Judgement {
    nn::Value score;  // [images, 1, 1]
    nn::Value map;    // [images, 1, rows, columns]
  };

  eval::Prediction predict_beside(const model::Model& model, const eval::DenseImage& image,
                                  const eval::OutputPaths& paths, const AnomalyTruth& truth,
                                  int64_t own) const {
    eval::Prediction prediction = predict_dense(model, image, paths);
    const int64_t label = truth.images().label(own);
    const std::string& name = truth.images().classes()[label];
    const bool is_anomaly = truth.is_anomaly(label);
    const double score = anomaly_score(image);
    prediction.certainty = is_anomaly ? score - 1 : 1 - score;
    prediction.findings.true_count = is_anomaly;
    if (!is_anomaly) std::swap(prediction.findings.right, prediction.findings.wrong);
    const std::string_view mistake = is_anomaly ? "Missed: " : "False alarm: ";
    prediction.caption =
        fmt::format("{}{}; it is labelled {}", is_anomaly == (score > 1) ? "" : mistake,
                    prediction.caption, name);
    if (!is_anomaly || !truth.has_masks()) return prediction;
    image::Image overlay = image::false_colour(image.source.image, model.spec.reading);
    const std::vector<uint8_t> defects = truth.defects(truth.images(), own, overlay);
    if (defects.empty()) return prediction;
    image::draw_regions(overlay, defects, std::array{std::string(), name}, /*background=*/0);
    prediction.truth = paths.show(overlay, "truth");
    return prediction;
  }

  // The map is capped at the score, so no pixel of a normal image is over the threshold.
  Judgement judge(const std::vector<nn::Value>& maps) const {
    const nn::Value features = patches_(maps);
    const nn::Value distances = nearest_distances(features, bank_(features));
    const nn::Value score = mean_of_largest(permute(distances, {0, 2, 1}), scored_);
    return {score, patches_.as_map(score - relu(score - distances), maps)};
  }

  PatchFeatures patches_;
  nn::OutputLayer bank_;
  image::DenseView view_;
  int64_t scored_;
  std::string normal_class_;
};

void recognise_anomaly_detector(const weights::Weights& weights, model::Model& model) {
  const std::optional<PatchStages> stages = PatchStages::stored(weights, model);
  const std::string bank = fmt::format("{}.weight", bank_module);
  if (!stages || weights.extent(bank, 2, 0) == 0) return;
  const weights::Lines names = normal_key.in(weights.metadata).value_or(weights::Lines());
  model.attach(std::make_unique<AnomalyDetector>(model, *stages, weights.extent(bank, 2, 1),
                                                 weights.extent(bank, 2, 0),
                                                 names.empty() ? "" : names.front()));
}

const Registry<Task> anomaly_entry([] {
  return Task{.name = "anomaly",
              .heads = {"anomaly"},
              .read = nullptr,
              .recognise = recognise_anomaly_detector};
});

}  // namespace

// |x - b|² = |x|² - 2 (x·b - |b|² / 2)
nn::Value nearest_distances(const nn::Value& features, const nn::Value& products) {
  const nn::Value own = length(features);
  return sqrt(relu(own * own - mean_of_largest(products, 1) * 2));
}

int64_t scored_patches(const model::Backbone& backbone, PatchStages stages, int size) {
  return std::max<int64_t>(std::llround(scored_share * stages.patches(backbone, size)), 1);
}

image::DenseView anomaly_view(const model::Backbone& backbone, PatchStages stages, int size) {
  return {.area = 1.0 * size * size, .unit = stages.stride(backbone)};
}

image::Geometry whole_in(const image::DenseView& view, const image::Image& image) {
  const auto [across, down] = view.zooms(image.width, image.height);
  return image::stretch({0, 0, image.width, image.height}, view.in_units(image.width * across),
                        view.in_units(image.height * down));
}

formats::Metadata anomaly_metadata(PatchStages stages, const std::string& normal_class) {
  formats::Metadata stored;
  weights::keys::task.set(stored, "anomaly");
  weights::keys::classes.set(stored, verdicts());
  stages.store(stored);
  if (!normal_class.empty()) normal_key.set(stored, {normal_class});
  return stored;
}

}  // namespace swav::tasks
