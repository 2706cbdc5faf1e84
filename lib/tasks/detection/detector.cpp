#include "tasks/detection/detector.h"

#include <cmath>
#include <numeric>

#include <ATen/ops/zeros.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "image/drawing.h"
#include "tasks/validation.h"

namespace swav::tasks {
namespace {

constexpr double least_score_drawn = 0.4;

const weights::Key<weights::Lines> ids_key("category_ids",
                                           "A detector's COCO id of each class, as JSON");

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
    const std::string& id = dataset::Boxes::of(images).annotations->at(images.entry(image)).id;
    return std::pair(id.starts_with('"') ? 0 : id.size(), std::string_view(id));
  });
  std::vector<int64_t> places(order.size());
  for (int64_t place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
  return places;
}

// Each detection, the best first, takes the free object of its class that it overlaps most, if
// their IoU is 0.5. One that finds a crowd or a difficult object is neither right nor wrong.
eval::Findings match(std::span<const eval::Detection> found, std::vector<dataset::Box> free) {
  const auto is_ignored = [](const dataset::Box& box) { return box.is_crowd || box.is_difficult; };
  eval::Findings findings{.true_count = std::ranges::count_if(free, std::not_fn(is_ignored))};
  for (const eval::Detection& each : found) {
    const auto overlap = [&](const dataset::Box& object) {
      if (object.label != each.box.label) return 0.0;
      return object.is_crowd ? object.intersection(each.box) / (each.box.width * each.box.height)
                             : object.iou(each.box);
    };
    const auto best = std::ranges::max_element(free, {}, overlap);
    if (best == free.end() || !(overlap(*best) >= 0.5)) {
      findings.wrong.push_back(each.score);
    } else if (!is_ignored(*best)) {
      findings.right.push_back(each.score);
      free.erase(best);
    }
  }
  return findings;
}

image::DrawnBox to_draw(const dataset::Box& box, int reduction, std::string label) {
  std::array<double, 4> corners = box.corners();
  for (double& place : corners) place /= reduction;
  return {corners, box.label, std::move(label)};
}

}  // namespace

Detector::Detector(std::string head, std::vector<dataset::Category> categories)
    : DenseHead(std::move(head), {.classes = each(categories, &dataset::Category::name)}),
      categories_(std::move(categories)) {}

std::vector<dataset::Category> Detector::stored_categories(const weights::Weights& weights) {
  const formats::Metadata& stored = weights.metadata;
  const weights::Lines names = weights::keys::classes.in(stored).value();
  const weights::Lines ids = ids_key.in(stored).value_or(weights::Lines());
  std::vector<dataset::Category> categories;
  for (const std::string& name : names) {
    const size_t number = categories.size();
    categories.push_back({name, number < ids.size() && nlohmann::json::accept(ids[number])
                                    ? ids[number]
                                    : std::to_string(number + 1)});
  }
  return categories;
}

std::optional<eval::ScoreScale> Detector::scale() const {
  return eval::ScoreScale{least_score_drawn, 1, "object"};
}

dataset::ImageSet Detector::open_boxes(const LabelledImages& data) const {
  return dataset::Boxes::open(open_whole_images(data), data.annotations, {.known = categories_});
}

std::optional<eval::Truth> Detector::find_truth(const LabelledImages& data) const {
  if (!data.annotations && !dataset::has_boxes_beside(dataset::ImageSet::open(data.images)))
    return std::nullopt;
  const dataset::ImageSet images = open_boxes(data);
  return eval::Truth{
      images, [this, images](const model::Model& model, const eval::DenseImage& image,
                             const eval::OutputPaths& paths, int64_t own) {
        return predict_beside(model, image, paths,
                              dataset::Boxes::of(images).in_image(images.entry(own), image.source));
      }};
}

std::optional<std::vector<eval::Detection>> Detector::detect(const eval::DenseImage& image) const {
  const image::Decoded& source = image.source;
  std::vector<at::Tensor> on_cpu;
  for (const at::Tensor& own : image.outputs) {
    if (!formats::is_finite(on_cpu.emplace_back(own.cpu().contiguous()))) return std::nullopt;
  }
  std::vector<eval::Detection> found = decode(on_cpu, source.image);
  const auto pixels = [](double share, int length) {
    return std::round(100 * share * length) / 100;
  };
  for (auto& [box, score] : found) {
    box = {pixels(box.left, source.full_width), pixels(box.top, source.full_height),
           pixels(box.width, source.full_width), pixels(box.height, source.full_height), box.label};
    score = std::round(1e6 * score) / 1e6;
  }
  return found;
}

// It is least sure of an image with many scores near a half.
eval::Prediction Detector::predict_beside(
    const model::Model& model, const eval::DenseImage& image, const eval::OutputPaths& paths,
    const std::optional<std::vector<dataset::Box>>& truth) const {
  const image::Decoded& source = image.source;
  const auto found = detect(image);
  if (!found) throw Error("the boxes of {} are not finite; try --precision fp32", paths.file_name);
  std::vector<image::DrawnBox> drawn;
  const auto overlay = [&] {
    image::Image picture = image::false_colour(source.image, model.spec.reading);
    image::draw_boxes(picture, drawn);
    return picture;
  };
  eval::Prediction prediction;
  for (const auto& [box, score] : *found) {
    const dataset::Category& category = categories_[box.label];
    const std::string& id =
        paths.category_ids ? paths.category_ids->at(category.name) : category.id;
    prediction.json += fmt::format(
        R"({}{{"image_id":{},"category_id":{},"bbox":[{},{},{},{}],"score":{},"file_name":{},"category":{}}})",
        prediction.json.empty() ? "" : ",\n", paths.id, id, box.left, box.top, box.width,
        box.height, score, json_string(paths.file_name), json_string(category.name));
    prediction.certainty -= std::pow(score * (1 - score), 2);
    prediction.findings.right.push_back(score);
    if (score <= least_score_drawn) continue;
    drawn.push_back(
        to_draw(box, source.reduction,
                fmt::format("{} {:.2f}", image::label_of(category.name, box.label), score)));
  }
  prediction.cells = {std::to_string(drawn.size())};
  prediction.caption = count_of(std::ssize(drawn), "object");
  prediction.picture = paths.show(overlay());
  if (!truth) return prediction;

  drawn.clear();
  for (const dataset::Box& box : *truth)
    drawn.push_back(
        to_draw(box, source.reduction, image::label_of(outputs.classes[box.label], box.label)));
  prediction.truth = paths.show(overlay(), "truth");
  prediction.findings = match(*found, *truth);
  const auto is_drawn = [](double score) { return score > least_score_drawn; };
  const int64_t misses =
      prediction.findings.true_count - std::ranges::count_if(prediction.findings.right, is_drawn);
  const int64_t false_alarms = std::ranges::count_if(prediction.findings.wrong, is_drawn);
  prediction.caption = fmt::format("{} of {} missed, {}", misses, prediction.findings.true_count,
                                   count_of(false_alarms, "false alarm"));
  prediction.certainty = -1.0 * (misses + false_alarms);
  return prediction;
}

formats::Metadata Detector::metadata() const {
  formats::Metadata stored = TaskHead::metadata();
  ids_key.set(stored, each(categories_, &dataset::Category::id));
  return stored;
}

std::unique_ptr<eval::Evaluator> Detector::evaluator(const LabelledImages& data) const {
  return make_evaluator(open_boxes(data), std::bind_front(&Detector::score, this));
}

eval::Metrics Detector::score(const eval::Extractor& extractor,
                              const dataset::ImageSet& images) const {
  const std::vector<int64_t> places = places_by_id(images);
  eval::CocoScores own(static_cast<int>(categories_.size()));
  eval::CocoScores all = own;
  const at::Tensor counts =
      at::zeros({2}, at::kLong);  // of images, and of those that were not finite
  eval::for_each_dense(extractor, *this, images, [&](const eval::DenseImage& image) {
    return [&, place = places[image.index], found = detect(image),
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

}  // namespace swav::tasks
