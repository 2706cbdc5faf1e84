// Liu et al., "SSD: Single Shot MultiBox Detector", 2016, as in NVIDIA's entry to MLPerf.

#include <cmath>
#include <numeric>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/smooth_l1_loss.h>
#include <ATen/ops/zeros.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "config/reader.h"
#include "image/drawing.h"
#include "methods/registry.h"
#include "methods/tasks/ssd_network.h"
#include "methods/tasks/task.h"

namespace swav::methods {
namespace {

constexpr int negatives_for_a_positive = 3;
constexpr double least_score_drawn = 0.4;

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

std::vector<std::string> names_of(const std::vector<dataset::Category>& categories) {
  std::vector<std::string> names;
  names.reserve(categories.size());
  for (const dataset::Category& category : categories) names.push_back(category.name);
  return names;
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

class Detector : public DenseHead {
 public:
  Detector(model::Model& model, const SsdShape& shape, int size,
           std::vector<dataset::Category> categories)
      : DenseHead("ssd", names_of(categories)),
        network(model, shape, size, std::ssize(categories)),
        categories_(std::move(categories)),
        size_(size),
        view_(model.spec.view.size) {}

  std::vector<image::Geometry> windows(const model::Model& /*model*/,
                                       const image::Image& image) const override {
    return {image::stretch({0, 0, image.width, image.height}, view_, view_)};
  }

  // [images, 4 offsets and then each class's probability, default boxes]
  at::Tensor outputs_for(const std::vector<at::Tensor>& maps, model::Pass& pass) const override {
    const auto [offsets, logits] = network(maps.back(), pass);
    return at::cat({offsets, logits.softmax(1)}, 1);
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
  model::Prediction predict_dense(const model::Model& model, const eval::DenseImage& image,
                                  const Outlet& outlet) const override {
    const image::Decoded& source = image.source;
    const auto found = detect(image);
    if (!found)
      throw Error("the boxes of {} are not finite; try --precision fp32", outlet.file_name);
    image::Image overlay = image::false_colour(source.image, model.spec.reading);
    model::Prediction said;
    int64_t drawn = 0;
    for (const auto& [box, score] : *found) {
      const dataset::Category& category = categories_[box.label];
      const std::string& id =
          outlet.category_ids ? outlet.category_ids->at(category.name) : category.id;
      said.json += fmt::format(
          R"({}{{"image_id":{},"category_id":{},"bbox":[{},{},{},{}],"score":{},"file_name":{},"category":{}}})",
          said.json.empty() ? "" : ",\n", outlet.id, id, box.left, box.top, box.width, box.height,
          score, json_string(outlet.file_name), json_string(category.name));
      said.certainty -= std::pow(score * (1 - score), 2);
      if (score < least_score_drawn) continue;
      std::array<double, 4> corners = box.corners();
      for (double& place : corners) place /= source.reduction;
      image::draw_box(overlay, corners, box.label);
      ++drawn;
    }
    said.cells = {std::to_string(drawn)};
    said.caption = count_of(drawn, "object");
    said.picture = outlet.show(overlay);
    return said;
  }

  std::vector<model::Graph::Output> describe(
      model::Graph& graph, const model::Graph::Features& features) const override {
    return network.describe(graph, features.maps.back());
  }

  formats::Metadata metadata() const override {
    formats::Metadata facts = TaskHead::metadata();
    std::vector<std::string> ids;
    ids.reserve(categories_.size());
    for (const dataset::Category& category : categories_) ids.push_back(category.id);
    facts.insert({{"category_ids", model::encode_classes(ids)["classes"]},
                  {"ssd", network.shape().yaml()},
                  {"ssd_size", std::to_string(size_)}});
    return facts;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const Examples& examples) const override {
    const dataset::ImageSet images =
        dataset::Boxes::open(open_whole_images(examples), examples.targets, {.known = categories_});
    return make_evaluator(images,
                          [this](const eval::Extractor& extractor, const dataset::ImageSet& set) {
                            return score(extractor, set);
                          });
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
    const eval::CocoScores::Metrics figures = all.figures();
    const double percent = counts[1].item<int64_t>() > 0 ? NAN : 100;
    eval::Metrics metrics;
    for (size_t i = 0; i < figures.all.size(); ++i)
      metrics.emplace_back(
          eval::CocoScores::names.at(i),
          figures.all.at(i) < 0 && !std::isnan(percent) ? -1 : percent * figures.all.at(i));
    metrics.emplace_back("images", counts[0].item<double>());
    for (size_t i = 0; i < categories_.size(); ++i) {
      if (figures.classes[i] >= 0)
        metrics.emplace_back(eval::metric_of_class("ap", categories_[i].name),
                             percent * figures.classes[i]);
    }
    return metrics;
  }

  std::vector<dataset::Category> categories_;
  int size_;  // of the crops that it was trained on
  int view_;
};

class Ssd : public Method {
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
    context.setup.facts.push_back(fmt::format("classes: {}", head_->outputs.classes.size()));
    context.setup.facts.push_back(
        fmt::format("default boxes: {}", head_->network.defaults().size()));
    options.validation.set_up(*head_, context);
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const auto [offsets, logits] = head_->network(features.maps.back(), step.pass);
    const at::Tensor coded = step.batch.answers.front()
                                 .view(at::kFloat)
                                 .view({offsets.size(0), DefaultBoxes::coded_values, -1});
    const at::Tensor labels = coded.slice(1, 4).to(at::kLong);
    const at::Tensor is_positive = labels.squeeze(1).gt(0);
    const at::Tensor positives = is_positive.sum(1, /*keepdim=*/true);
    const at::Tensor misses = logits.log_softmax(1).gather(1, labels).squeeze(1).neg();
    const at::Tensor misplacements =
        at::smooth_l1_loss(offsets, coded.slice(1, 0, 4), at::Reduction::None).sum(1);
    // The positives come last and add nothing, which caps the negatives at the real ones.
    const at::Tensor hardest =
        std::get<0>(misses.masked_fill(is_positive, 0).sort(1, /*descending=*/true));
    const at::Tensor is_mined =
        at::arange(hardest.size(1), labels.options()).lt(positives.mul(negatives_for_a_positive));
    const at::Tensor sums = misses.add(misplacements)
                                .mul(is_positive)
                                .add(hardest.mul(is_mined))
                                .sum(1, /*keepdim=*/true);
    return sums.div(positives.clamp_min(1)).mean();
  }

  bool is_mean_over_images() const override { return true; }

 private:
  const Detector* head_ = nullptr;
};

}  // namespace

Builder read_ssd(config::Section section, std::string_view /*head*/) {
  SsdOptions options;
  options.shape.read(section);
  section.choose(
      "crops", options.crops,
      "ssd draws windows that overlap the objects; augment goes by augment's scale and ratio",
      {"ssd", "augment"});
  options.validation.read(section, {"val_map", "val_map50", "val_map75"}, /*is_dense=*/true);
  Builder found = builder<Ssd>(options);
  found.want = model::Want::maps;
  found.open = [as_ssd = options.crops == SsdOptions::Crops::ssd](const Examples& examples) {
    return dataset::Boxes::open(open_whole_images(examples), examples.targets,
                                {.crops_as_ssd = as_ssd});
  };
  return found;
}

void recognise_ssd(const model::Weights& weights, model::Model& model) {
  if (!TaskHead::is_of("ssd", weights) || !weights.tensors.contains("conf.0.weight")) return;
  formats::Metadata facts = weights.metadata;
  SsdShape shape;
  config::read_yaml(facts["ssd"], [&](config::Section section) { shape.read(section); });
  const std::vector<std::string> ids = model::decode_classes({{"classes", facts["category_ids"]}});
  std::vector<dataset::Category> categories;
  for (const std::string& name : model::decode_classes(facts)) {
    const size_t number = categories.size();
    categories.push_back({name, number < ids.size() && nlohmann::json::accept(ids[number])
                                    ? ids[number]
                                    : std::to_string(number + 1)});
  }
  model.attach(std::make_unique<Detector>(
      model, shape, std::clamp(parse_int(facts["ssd_size"]).value_or(300), 1, 4096), categories));
}

}  // namespace swav::methods
