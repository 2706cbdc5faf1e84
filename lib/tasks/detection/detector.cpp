#include "tasks/detection/detector.h"

#include <cmath>
#include <numeric>

#include <ATen/ops/zeros.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "config/reader.h"
#include "image/drawing.h"
#include "tasks/validation.h"

namespace swav::tasks {
namespace {

constexpr double least_score_drawn = 0.4;

const weights::Key<weights::Lines> ids_key("category_ids",
                                           "A detector's COCO id of each class, as JSON");
const weights::Key<std::string> shape_key(
    "ssd", "Its maps and default boxes, as YAML with the keys of `method`");
const weights::Key<double> size_key("ssd_size", "The crop size that those are for");

std::vector<std::string> each(const std::vector<dataset::Category>& categories,
                              std::string dataset::Category::* field) {
  std::vector<std::string> values(categories.size());
  std::ranges::transform(categories, values.begin(), field);
  return values;
}

// pycocotools takes images by rising id.
std::vector<int64_t> places_by_id(const dataset::ImageSet& images) {
  std::vector<int64_t> order(images.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t image) {
    const std::string& id = dataset::Boxes::of(images).annotations[images.entry(image)].id;
    return std::pair(id.starts_with('"') ? 0 : id.size(), std::string_view(id));
  });
  std::vector<int64_t> places(order.size());
  for (int64_t place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
  return places;
}

class Detector : public eval::DenseHead {
 public:
  Detector(std::shared_ptr<const SsdNetwork> network, std::vector<dataset::Category> categories,
           int view)
      : DenseHead("ssd", {.classes = each(categories, &dataset::Category::name)}),
        network_(std::move(network)),
        categories_(std::move(categories)),
        view_(view) {}

  std::vector<image::Geometry> windows(const image::Image& image) const override {
    return {image::stretch({0, 0, image.width, image.height}, view_, view_)};
  }

  // [images, 4 offsets and then each class's probability, default boxes]
  at::Tensor outputs_for(const std::vector<at::Tensor>& maps, nn::Pass& pass) const override {
    const auto [offsets, logits] = (*network_)(maps.back(), pass);
    return nn::cat({offsets, softmax(logits, 1)}, 1).tensor();
  }

  // In the image's own pixels, rounded as detections.json has them. Nothing if the outputs are not
  // finite.
  std::optional<std::vector<eval::Detection>> detect(const eval::DenseImage& image) const {
    const image::Decoded& source = image.source;
    const at::Tensor both = image.outputs.front().cpu().contiguous();
    const at::Tensor offsets = both.slice(1, 0, 4);
    const at::Tensor probabilities = both.slice(1, 4);
    if (!formats::is_finite(offsets) || !formats::is_finite(probabilities)) return std::nullopt;
    std::vector<eval::Detection> found = network_->defaults().decode(
        offsets.const_data_ptr<float>(), probabilities.const_data_ptr<float>(),
        static_cast<int>(categories_.size()));
    const auto pixels = [](double share, int length) {
      return std::round(100 * share * length) / 100;
    };
    for (auto& [box, score] : found) {
      box = {pixels(box.left, source.full_width), pixels(box.top, source.full_height),
             pixels(box.width, source.full_width), pixels(box.height, source.full_height),
             box.label};
      score = std::round(1e6 * score) / 1e6;
    }
    return found;
  }

  std::string list_file() const override { return "detections.json"; }
  image::Detail detail() const override { return {2.0 * view_, 0}; }
  std::vector<std::string> columns() const override { return {"objects"}; }

  // It is least sure of an image with many scores near a half.
  eval::Prediction predict_dense(const model::Model& model, const eval::DenseImage& image,
                                 const eval::OutputPaths& paths) const override {
    const image::Decoded& source = image.source;
    const auto found = detect(image);
    if (!found)
      throw Error("the boxes of {} are not finite; try --precision fp32", paths.file_name);
    image::Image overlay = image::false_colour(source.image, model.spec.reading);
    eval::Prediction prediction;
    int64_t drawn = 0;
    for (const auto& [box, score] : *found) {
      const dataset::Category& category = categories_[box.label];
      const std::string& id =
          paths.category_ids ? paths.category_ids->at(category.name) : category.id;
      prediction.json += fmt::format(
          R"({}{{"image_id":{},"category_id":{},"bbox":[{},{},{},{}],"score":{},"file_name":{},"category":{}}})",
          prediction.json.empty() ? "" : ",\n", paths.id, id, box.left, box.top, box.width,
          box.height, score, json_string(paths.file_name), json_string(category.name));
      prediction.certainty -= std::pow(score * (1 - score), 2);
      if (score < least_score_drawn) continue;
      std::array<double, 4> corners = box.corners();
      for (double& place : corners) place /= source.reduction;
      image::draw_box(overlay, corners, box.label);
      ++drawn;
    }
    prediction.cells = {std::to_string(drawn)};
    prediction.caption = count_of(drawn, "object");
    prediction.picture = paths.show(overlay);
    return prediction;
  }

  std::vector<model::Output> exported(const nn::Value& /*input*/,
                                      const model::Encoded<nn::Value>& features,
                                      nn::Pass& pass) const override {
    return network_->boxes_and_scores(features.maps.back(), pass);
  }

  formats::Metadata metadata() const override {
    formats::Metadata stored = TaskHead::metadata();
    ids_key.set(stored, each(categories_, &dataset::Category::id));
    shape_key.set(stored, network_->shape().yaml());
    size_key.set(stored, network_->crop_size());
    return stored;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const LabelledImages& data) const override {
    const dataset::ImageSet images =
        dataset::Boxes::open(open_whole_images(data), data.annotations, {.known = categories_});
    return make_evaluator(images, std::bind_front(&Detector::score, this));
  }

 private:
  eval::Metrics score(const eval::Extractor& extractor, const dataset::ImageSet& images) const {
    const std::vector<int64_t> places = places_by_id(images);
    eval::CocoScores own(static_cast<int>(categories_.size()));
    eval::CocoScores all = own;
    const at::Tensor counts =
        at::zeros({2}, at::kLong);  // of images, and of those that were not finite
    eval::for_each_dense(extractor, *this, images, [&](const eval::DenseImage& image) {
      return
          [&, place = places[image.index], found = detect(image),
           truth = dataset::Boxes::of(images).in_image(images.entry(image.index), image.source)] {
            counts.slice(0, 0, found ? 1 : 2).add_(1);
            if (found) own.add(place, truth, *found);
          };
    });
    extractor.world.host().sum(counts);
    for (const std::string& bytes : extractor.world.gather_text(own.bytes())) all.add_bytes(bytes);
    const eval::CocoScores::Metrics coco = all.metrics();
    const double percent = counts[1].item<int64_t>() > 0 ? NAN : 100;
    eval::Metrics metrics;
    for (size_t i = 0; i < coco.all.size(); ++i)
      metrics.emplace_back(eval::CocoScores::names.at(i), coco.all.at(i) < 0 && !std::isnan(percent)
                                                              ? -1
                                                              : percent * coco.all.at(i));
    metrics.emplace_back("images", counts[0].item<double>());
    for (size_t i = 0; i < categories_.size(); ++i) {
      if (coco.classes[i] >= 0)
        metrics.emplace_back(eval::metric_of_class("ap", categories_[i].name),
                             percent * coco.classes[i]);
    }
    return metrics;
  }

  std::shared_ptr<const SsdNetwork> network_;
  std::vector<dataset::Category> categories_;
  int view_;
};

}  // namespace

const eval::DenseHead& attach_detector(model::Model& model,
                                       std::shared_ptr<const SsdNetwork> network,
                                       const std::vector<dataset::Category>& categories) {
  return model.attach(
      std::make_unique<Detector>(std::move(network), categories, model.spec.view.size));
}

void recognise_detector(const weights::Weights& weights, model::Model& model) {
  if (!weights.tensors.contains("conf.0.weight")) return;
  const formats::Metadata& stored = weights.metadata;
  SsdShape shape;
  config::read_yaml(shape_key.in(stored).value_or(""),
                    [&](config::Section section) { shape.read(section); });
  const weights::Lines names = weights::keys::classes.in(stored).value();
  const weights::Lines ids = ids_key.in(stored).value_or(weights::Lines());
  std::vector<dataset::Category> categories;
  for (const std::string& name : names) {
    const size_t number = categories.size();
    categories.push_back({name, number < ids.size() && nlohmann::json::accept(ids[number])
                                    ? ids[number]
                                    : std::to_string(number + 1)});
  }
  const auto size = static_cast<int>(std::clamp(size_key.in(stored).value_or(300), 1.0, 4096.0));
  attach_detector(model, std::make_shared<SsdNetwork>(model, shape, size, std::ssize(categories)),
                  categories);
}

}  // namespace swav::tasks
