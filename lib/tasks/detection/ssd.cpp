// Liu et al., "SSD: Single Shot MultiBox Detector", 2016, as in NVIDIA's entry to MLPerf: the
// options, the loss, and init's rules.

#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/smooth_l1_loss.h>

#include "config/reader.h"
#include "tasks/detection/detector.h"
#include "tasks/detection/heads.h"
#include "tasks/detection/network.h"
#include "tasks/validation.h"

namespace swav::tasks {
namespace {

constexpr int negatives_for_a_positive = 3;
constexpr double box_growth = 1.7;  // from one map to the next

const weights::Key<std::string> shape_key(
    "ssd", "Its maps and default boxes, as YAML with the keys of `method`");
const weights::Key<double> size_key("ssd_size", "The crop size that those are for");

struct SsdOptions {
  enum class Crops { ssd, augment };

  SsdShape shape;
  Crops crops = Crops::ssd;
  ValidationOptions validation;
};

class SsdHead : public Detector {
 public:
  SsdHead(model::Model& model, const SsdShape& shape, int size,
          const std::vector<dataset::Category>& categories)
      : Detector("ssd", categories),
        network(model, shape, size, std::ssize(categories)),
        view_(model.spec.view.size) {}

  image::Detail detail() const override { return {2.0 * view_, 0}; }

  std::vector<image::Geometry> windows(const image::Image& image) const override {
    return {image::stretch({0, 0, image.width, image.height}, view_, view_)};
  }

  // [images, 4 offsets and then each class's probability, default boxes]
  at::Tensor outputs_for(const model::Features& features, nn::Pass& pass) const override {
    const auto [offsets, logits] = network(features.maps.back(), pass);
    return nn::cat({offsets, softmax(logits, 1)}, 1).tensor();
  }

  std::vector<model::Output> exported(const nn::Value& /*input*/,
                                      const model::Encoded<nn::Value>& features,
                                      nn::Pass& pass) const override {
    return network.boxes_and_scores(features.maps.back(), pass);
  }

  formats::Metadata metadata() const override {
    formats::Metadata stored = Detector::metadata();
    shape_key.set(stored, network.shape().yaml());
    size_key.set(stored, network.crop_size());
    return stored;
  }

  const SsdNetwork network;

 private:
  std::vector<eval::Detection> decode(std::span<const at::Tensor> window_outputs,
                                      const image::Image& /*image*/) const override {
    const at::Tensor& both = window_outputs.front();
    return network.defaults().decode(both.const_data_ptr<float>(),
                                     both.slice(1, 4).const_data_ptr<float>(),
                                     static_cast<int>(outputs.classes.size()));
  }

  int view_;
};

// The loader's workers match the objects to the default boxes, so a step's shapes are fixed.
class MatchedBoxes : public dataset::Boxes {
 public:
  MatchedBoxes(const Boxes& boxes, DefaultBoxes defaults, int size)
      : Boxes(boxes), defaults_(std::move(defaults)), size_(size) {}

  int64_t bytes(int width, int height) const override {
    if (width != size_ || height != size_)
      throw InputError(
          "SSD's crops are squares of one size; remove augment.start_small and any width");
    return DefaultBoxes::coded_values * defaults_.size() * int64_t{sizeof(float)};
  }

  void write(int64_t entry, const image::Decoded& decoded, const image::Geometry& geometry,
             uint8_t* out) const override {
    defaults_.encode(in_crop(entry, decoded, geometry), reinterpret_cast<float*>(out));
  }

 private:
  DefaultBoxes defaults_;
  int size_;
};

class Ssd : public methods::Method {
 public:
  Ssd(const SsdOptions& options, const Context& context) {
    const int size = only_group(context).size;
    see_whole_images(context.model);
    const std::vector<dataset::Category>& categories =
        dataset::Boxes::of(context.images).categories;
    const SsdHead& head = context.model.attach(context.config.blaming("method.box_sizes", [&] {
      return std::make_unique<SsdHead>(context.model, options.shape, size, categories);
    }));
    network_ = &head.network;
    context.setup.targets = std::make_shared<MatchedBoxes>(dataset::Boxes::of(context.images),
                                                           network_->defaults(), size);
    const model::Kept& kept = network_->kept();
    const int crops = only_group(context).count;
    context.setup.kept = {crops * kept.activations, crops * kept.floats};
    context.setup.summary.push_back(fmt::format("classes: {}", categories.size()));
    context.setup.summary.push_back(fmt::format("default boxes: {}", network_->defaults().size()));
    options.validation.set_up(head, context);
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const std::array<nn::Value, 2> both = (*network_)(features.maps.back(), step.pass);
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
  const SsdNetwork* network_ = nullptr;
};

}  // namespace

Builder read_ssd(config::Section section) {
  SsdOptions options;
  options.shape.read(section);
  section.choose(
      "crops", options.crops,
      "ssd draws windows that overlap the objects; augment goes by augment's scale and ratio",
      {"ssd", "augment"});
  options.validation.read(section, {"val_map", "val_map50", "val_map75"}, /*is_dense=*/true);
  return task_builder<Ssd>(
      options, {"additional_blocks", "loc", "conf"}, [options](const LabelledImages& data) {
        if (data.reading.tile > 0)
          throw InputError(
              "SSD sees an image whole, at one size; set data.tile to 0, or method.head to "
              "anchor_free");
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
  const auto size = static_cast<int>(std::clamp(size_key.in(stored).value_or(300), 1.0, 4096.0));
  model.attach(std::make_unique<SsdHead>(model, shape, size, Detector::stored_categories(weights)));
}

void propose_ssd(config::Builder& config, const InitInputs& inputs, int side) {
  const double least =
      side * AnnotationSurvey::quantile(inputs.annotations.object_sides, small_boxes);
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
         (sizes.back() <
              1.3 * side * AnnotationSurvey::quantile(inputs.annotations.object_sides, 0.99) &&
          sizes.back() < side))
    sizes.push_back(std::llround(box_growth * sizes.back()));
  const size_t maps = sizes.size() - 1;
  const int64_t ratio = std::clamp<int64_t>(
      std::llround(AnnotationSurvey::quantile(inputs.annotations.object_ratios, 0.9)), 2, 5);
  config.set("method.box_sizes", sizes, "span the boxes of these images");
  config.set("method.box_ratios", std::vector(maps, ratio));
  config.set("method.extra_channels", std::vector(maps - 1, 256));
  config.set("method.extra_widths", std::vector(maps - 1, 128));
}

}  // namespace swav::tasks
