// Liu et al., "SSD: Single Shot MultiBox Detector", 2016, as in NVIDIA's entry to MLPerf: the
// options, the loss, and init's rules.

#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/smooth_l1_loss.h>

#include "base/text.h"
#include "dataset/reader.h"
#include "tasks/detection/detector.h"
#include "tasks/validation.h"

namespace swav::tasks {
namespace {

constexpr int negatives_for_a_positive = 3;
constexpr int64_t images_surveyed = 200;
constexpr double small_boxes = 0.05;  // the quantile that sets a detector's size
constexpr double wanted_box_pixels = 20;
constexpr double box_growth = 1.7;  // from one map to the next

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

class Ssd : public methods::Method {
 public:
  Ssd(const SsdOptions& options, const Context& context) {
    const int size = only_group(context).size;
    see_whole_images(context.model);
    const std::vector<dataset::Category>& categories =
        dataset::Boxes::of(context.images).categories;
    network_ = context.config.blaming("method.box_sizes", [&] {
      return std::make_shared<SsdNetwork>(context.model, options.shape, size,
                                          std::ssize(categories));
    });
    const eval::DenseHead* head = &attach_detector(context.model, network_, categories);
    context.setup.targets =
        std::make_shared<CodedBoxes>(context.images, network_->defaults(), size);
    const model::Kept& kept = network_->kept();
    const int crops = only_group(context).count;
    context.setup.kept = {crops * kept.activations, crops * kept.floats};
    context.setup.summary.push_back(fmt::format("classes: {}", categories.size()));
    context.setup.summary.push_back(fmt::format("default boxes: {}", network_->defaults().size()));
    options.validation.set_up(*head, context);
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
  std::shared_ptr<const SsdNetwork> network_;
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
          .recognise = recognise_detector,
          .implied_keys = ssd_keys,
          .survey = survey_boxes,
          .largest_side = largest_detected_side,
          .propose = propose_detection};
}

const Registry<Task> detection_entry(detection_task);

}  // namespace
}  // namespace swav::tasks
