// Liu et al., "SSD: Single Shot MultiBox Detector", 2016, as in NVIDIA's entry to MLPerf.

#include <cmath>
#include <numeric>

#include <ATen/ops/arange.h>
#include <ATen/ops/smooth_l1_loss.h>
#include <ATen/ops/zeros.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "config/reader.h"
#include "dataset/reader.h"
#include "eval/dense.h"
#include "image/drawing.h"
#include "tasks/detection/network.h"
#include "tasks/validation.h"

namespace swav::tasks {
namespace {

constexpr int negatives_for_a_positive = 3;
constexpr double least_score_drawn = 0.4;

constexpr int64_t images_surveyed = 200;
constexpr double small_boxes = 0.05;  // the quantile that sets a detector's size
constexpr double wanted_box_pixels = 20;
constexpr double box_growth = 1.7;  // from one map to the next

const weights::Key<weights::Lines> ids_key("category_ids",
                                           "A detector's COCO id of each class, as JSON");
const weights::Key<std::string> shape_key(
    "ssd", "Its maps and default boxes, as YAML with the keys of `method`");
const weights::Key<double> size_key("ssd_size", "The crop size that those are for");

struct SsdOptions {
  enum class Crops { ssd, augment };

  SsdShape shape;
  Crops crops = Crops::ssd;
  ValidationOptions validation;
};

// The loader's workers match the objects to the default boxes, so a step's shapes are fixed.
class CodedBoxes : public dataset::Targets {
 public:
  CodedBoxes(dataset::ImageSet images, DefaultBoxes defaults, int size)
      : images_(std::move(images)), defaults_(std::move(defaults)), size_(size) {}

  int64_t bytes(int width, int height) const override {
    if (width != size_ || height != size_)
      throw InputError(
          "SSD's crops are squares of one size; remove augment.start_small and any width");
    return DefaultBoxes::coded_values * defaults_.size() * int64_t{sizeof(float)};
  }

  void write(int64_t entry, const image::Decoded& source, const image::Geometry& geometry,
             uint8_t* out) const override {
    defaults_.encode(dataset::Boxes::of(images_).in_crop(entry, source, geometry),
                     reinterpret_cast<float*>(out));
  }

  std::optional<image::Window> choose_window(int64_t entry, const image::Decoded& source,
                                             Random& random) const override {
    return images_.targets()->choose_window(entry, source, random);
  }

  uint64_t fingerprint() const override { return images_.targets()->fingerprint(); }

 private:
  dataset::ImageSet images_;
  DefaultBoxes defaults_;
  int size_;
};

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
  Detector(model::Model& model, const SsdShape& shape, int size,
           std::vector<dataset::Category> categories)
      : DenseHead("ssd", {.classes = each(categories, &dataset::Category::name)}),
        network(model, shape, size, std::ssize(categories)),
        categories_(std::move(categories)),
        size_(size),
        view_(model.spec.view.size) {}

  std::vector<image::Geometry> windows(const image::Image& image) const override {
    return {image::stretch({0, 0, image.width, image.height}, view_, view_)};
  }

  // [images, 4 offsets and then each class's probability, default boxes]
  at::Tensor outputs_for(const std::vector<at::Tensor>& maps, nn::Pass& pass) const override {
    const auto [offsets, logits] = network(maps.back(), pass);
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
    std::vector<eval::Detection> found = network.defaults().decode(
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
    return network.boxes_and_scores(features.maps.back(), pass);
  }

  formats::Metadata metadata() const override {
    formats::Metadata stored = TaskHead::metadata();
    ids_key.set(stored, each(categories_, &dataset::Category::id));
    shape_key.set(stored, network.shape().yaml());
    size_key.set(stored, size_);
    return stored;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const LabelledImages& data) const override {
    const dataset::ImageSet images =
        dataset::Boxes::open(open_whole_images(data), data.annotations, {.known = categories_});
    return make_evaluator(images, std::bind_front(&Detector::score, this));
  }

  const SsdNetwork network;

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

  std::vector<dataset::Category> categories_;
  int size_;  // of the crops that it was trained on
  int view_;
};

class Ssd : public methods::Method {
 public:
  Ssd(const SsdOptions& options, const Context& context) {
    const int size = only_group(context).size;
    see_whole_images(context.model);
    head_ = &context.model.attach(context.config.blaming("method.box_sizes", [&] {
      return std::make_unique<Detector>(context.model, options.shape, size,
                                        dataset::Boxes::of(context.images).categories);
    }));
    context.setup.targets =
        std::make_shared<CodedBoxes>(context.images, head_->network.defaults(), size);
    const model::Kept& kept = head_->network.kept();
    const int crops = only_group(context).count;
    context.setup.kept = {crops * kept.activations, crops * kept.floats};
    context.setup.summary.push_back(fmt::format("classes: {}", head_->outputs.classes.size()));
    context.setup.summary.push_back(
        fmt::format("default boxes: {}", head_->network.defaults().size()));
    options.validation.set_up(*head_, context);
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const std::array<nn::Value, 2> both = head_->network(features.maps.back(), step.pass);
    const at::Tensor& offsets = both[0].tensor();
    const at::Tensor& logits = both[1].tensor();
    const at::Tensor coded = step.batch.annotations.front()
                                 .view(at::kFloat)
                                 .view({offsets.size(0), DefaultBoxes::coded_values, -1});
    const at::Tensor labels = coded.slice(1, 4).to(at::kLong);
    const at::Tensor is_positive = labels.squeeze(1).gt(0);
    const at::Tensor positives = is_positive.sum(1, /*keepdim=*/true);
    const at::Tensor confidence_loss = logits.log_softmax(1).gather(1, labels).squeeze(1).neg();
    const at::Tensor localisation_loss =
        at::smooth_l1_loss(offsets, coded.slice(1, 0, 4), at::Reduction::None).sum(1);
    // The positives come last and add nothing, which caps the negatives at the real ones.
    const at::Tensor hardest =
        std::get<0>(confidence_loss.masked_fill(is_positive, 0).sort(1, /*descending=*/true));
    const at::Tensor is_mined =
        at::arange(hardest.size(1), labels.options()).lt(positives.mul(negatives_for_a_positive));
    const at::Tensor sums = confidence_loss.add(localisation_loss)
                                .mul(is_positive)
                                .add(hardest.mul(is_mined))
                                .sum(1, /*keepdim=*/true);
    return sums.div(positives.clamp_min(1)).mean();
  }

  bool is_mean_over_images() const override { return true; }

 private:
  const Detector* head_ = nullptr;
};

Builder read_ssd(config::Section section, std::string_view /*head*/) {
  SsdOptions options;
  options.shape.read(section);
  section.choose(
      "crops", options.crops,
      "ssd draws windows that overlap the objects; augment goes by augment's scale and ratio",
      {"ssd", "augment"});
  options.validation.read(section, {"val_map", "val_map50", "val_map75"}, /*is_dense=*/true);
  return task_builder<Ssd>(
      options, {"additional_blocks", "loc", "conf"}, [options](const LabelledImages& data) {
        return dataset::Boxes::open(open_whole_images(data), data.annotations,
                                    {.crops_as_ssd = options.crops == SsdOptions::Crops::ssd});
      });
}

void recognise_ssd(const weights::Weights& weights, model::Model& model) {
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
  model.attach(std::make_unique<Detector>(
      model, shape, static_cast<int>(std::clamp(size_key.in(stored).value_or(300), 1.0, 4096.0)),
      categories));
}

model::KeyValues ssd_keys(const config::Node& /*config*/) {
  return {{"stages", "3"}, {"output_stride", "8"}, {"dilate", "false"}};
}

AnnotationSurvey survey_boxes(const dataset::ImageSet& set,
                              const std::optional<fs::path>& annotations) {
  const dataset::ImageSet boxed = dataset::Boxes::open(set, annotations, {});
  const dataset::ImageSet sample = dataset::sample(boxed, images_surveyed);
  AnnotationSurvey found{.images = boxed.size()};
  dataset::ImageReader reader(sample);
  for (int64_t image = 0; image < sample.size(); ++image) {
    try {
      const image::Decoded& source = reader(image, {64});
      for (const dataset::Box& box :
           dataset::Boxes::of(sample).in_image(sample.entry(image), source)) {
        const double width = box.width / source.full_width;
        const double height = box.height / source.full_height;
        if (box.is_crowd || width * height == 0) continue;
        found.object_sides.push_back(std::sqrt(width * height));
        found.object_ratios.push_back(std::max(width / height, height / width));
      }
    } catch (const image::BrokenImage&) {
      continue;  // The survey of the images has counted it.
    }
  }
  if (found.object_sides.empty())
    throw InputError("none of the {} tried has a box; check data.targets",
                     count_of(sample.size(), "image"));
  std::ranges::sort(found.object_sides);
  std::ranges::sort(found.object_ratios);
  return found;
}

double quantile_of(const std::vector<double>& sorted, double share) {
  return sorted.at(static_cast<size_t>(share * (sorted.size() - 1)));
}

double largest_detected_side(const InitInputs& inputs) {
  const double wanted =
      wanted_box_pixels / quantile_of(inputs.annotations.object_sides, small_boxes);
  return std::min(std::clamp(wanted, 256.0, inputs.has_gpu ? 768.0 : 512.0), 2 * inputs.side);
}

void propose_detection(config::Builder& config, const InitInputs& inputs, int side) {
  const double least = side * quantile_of(inputs.annotations.object_sides, small_boxes);
  const int stride = least < 28 ? 8 : 16;
  propose_stretched_crops(config, side, 0.5, 4 / 3.0);
  const model::Family* family = model::family_of(config.node().word_at("model.arch"));
  const auto set_if_known = [&](const std::string& key, const auto& yaml, const char* comment) {
    if (family && family->has_key(key)) config.set("model." + key, yaml, comment);
  };
  set_if_known("stages", 3, "");
  set_if_known("output_stride", stride, "suits the smallest boxes");
  set_if_known("dilate", false, "");
  config.set("method.crops", "augment");
  if (config.given("method.box_sizes") || config.given("method.extra_channels")) return;
  std::vector<int64_t> sizes = {std::llround(std::clamp(least, 1.0 * stride, 4.0 * stride))};
  while (sizes.size() < 3 ||
         (sizes.back() < 1.3 * side * quantile_of(inputs.annotations.object_sides, 0.99) &&
          sizes.back() < side))
    sizes.push_back(std::llround(box_growth * sizes.back()));
  const size_t maps = sizes.size() - 1;
  const int64_t ratio =
      std::clamp<int64_t>(std::llround(quantile_of(inputs.annotations.object_ratios, 0.9)), 2, 5);
  config.set("method.box_sizes", sizes, "span the boxes of these images");
  config.set("method.box_ratios", std::vector(maps, ratio));
  config.set("method.extra_channels", std::vector(maps - 1, 256));
  config.set("method.extra_widths", std::vector(maps - 1, 128));
}

Task detection_task() {
  return {.name = "detection",
          .heads = {"ssd"},
          .is_dense = true,
          .read = read_ssd,
          .recognise = recognise_ssd,
          .implied_keys = ssd_keys,
          .survey = survey_boxes,
          .largest_side = largest_detected_side,
          .propose = propose_detection};
}

const Registry<Task> detection_entry(detection_task);

}  // namespace
}  // namespace swav::tasks
