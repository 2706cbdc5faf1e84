// A class for each pixel: the options, the loss, and init's rules.

#include <cmath>
#include <numeric>

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "base/text.h"
#include "base/url.h"
#include "config/render.h"
#include "dataset/sources/storage.h"
#include "image/drawing.h"
#include "ops/losses/pixel_loss.h"
#include "tasks/segmentation/dice_loss.h"
#include "tasks/segmentation/segmenter.h"
#include "tasks/validation.h"
#include "tasks/windows.h"

namespace swav::tasks {
namespace {

constexpr double rare_pixels = 0.1;  // Objects with less than this share of them are rare.
constexpr size_t objects_surveyed = 200;
constexpr double thin_objects = 0.1;          // the quantile that sets the least size
constexpr double least_thickness = 4;         // pixels, as the model sees them
constexpr double images_to_fine_tune = 1500;  // Beyond these, detail is worth more than steps.

struct SegmentationOptions {
  enum class Kind { light, deeplab };

  Kind decoder = Kind::light;
  int decoder_width = 64;
  double class_balance = 0;
  double dice_weight = 0;
  FramingOptions framing;
  dataset::MaskOptions masks;
  ValidationOptions validation;
};

// The class with three quarters of the labelled pixels, or else image::no_class.
int background_of(const dataset::Masks& masks) {
  const int64_t all = std::reduce(masks.class_pixels.begin(), masks.class_pixels.end());
  return 4 * masks.class_pixels[masks.commonest()] >= 3 * all ? masks.commonest() : image::no_class;
}

std::string format_shares(const dataset::Masks& masks) {
  const auto all = static_cast<double>(std::reduce(masks.areas.begin(), masks.areas.end()));
  std::string text;
  double rest = 100;
  for (size_t i = 0; i < masks.class_pixels.size(); ++i) {
    const double share = 100 * masks.class_pixels[i] / all;
    text +=
        fmt::format("{} {:.{}g}%, ", printable(masks.code.classes[i]), share, share < 99 ? 2 : 4);
    rest -= share;
  }
  return text + fmt::format("ignored {:.1f}%", std::abs(rest));
}

class Segmentation : public methods::Method {
 public:
  Segmentation(const SegmentationOptions& options, const Context& context)
      : ranks_(context.world.all()), dice_weight_(options.dice_weight) {
    const dataset::Masks& masks = dataset::Masks::of(context.images);
    const int64_t classes = std::ssize(masks.code.classes);
    if (std::ranges::count_if(masks.class_pixels, std::identity()) < 2)
      context.config.refuse(
          "data.targets",
          "has masks of one class; check method.class_table, and method.ignore, which may be null");
    const image::DenseView view = options.framing.choose_view(context, masks.areas);
    std::unique_ptr<Decoder> decoder =
        options.decoder == SegmentationOptions::Kind::deeplab
            ? make_deeplab(context.model, classes)
            : make_light_decoder(context.model, classes, options.decoder_width);
    decoder_ = decoder.get();
    background_ = background_of(masks);
    head_ = &attach_segmenter(context.model, std::move(decoder), masks.code, background_, view);
    const image::CropGroup& group = only_group(context);
    const double squares = 1.0 * group.count * group.columns() / group.size;
    const model::Kept kept = decoder_->kept(context.model.backbone->map_sides(group.size));
    // The loss has a few numbers for each pixel, and with Dice for each of its classes.
    const double for_loss = 3.0 + (dice_weight_ > 0 ? 3 * classes : 0);
    context.setup.kept = {squares * kept.activations,
                          squares * (kept.floats + for_loss * group.size * group.size)};

    const at::Tensor pixels = at::tensor(masks.class_pixels, at::kDouble);
    const at::Tensor weights = at::zeros({image::no_class + 1});
    weights.slice(0, 0, classes)
        .copy_(pixels.div(pixels.sum()).add(1e-3).pow(-options.class_balance));
    weights_ = weights.to(context.device);
    context.setup.summary.push_back(fmt::format("classes: {}", classes));
    context.setup.summary.push_back("their pixels: " + format_shares(masks));
    options.validation.set_up(*head_, context);
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor& views = step.batch.views.front();
    const at::Tensor masks =
        step.batch.annotations.front().view({-1, views.size(2), views.size(3)});
    const at::Tensor logits = head_->outputs_for(features, step.pass);
    const bool aligns_corners = decoder_->aligns_corners();
    at::Tensor cross_entropy = global_mean(ops::pixel_loss(logits, masks, weights_, aligns_corners),
                                           total_weight(step.batch), ranks_);
    if (dice_weight_ == 0) return cross_entropy;
    return cross_entropy.add(dice_loss(logits, masks, background_, aligns_corners, ranks_),
                             dice_weight_);
  }

  bool is_mean_over_images() const override { return dice_weight_ == 0; }

  at::Tensor total_weight(const device::Batch& batch) const override {
    return weights_.take(batch.annotations.front().to(at::kLong)).sum();
  }

 private:
  const dist::Group& ranks_;
  double dice_weight_;
  int background_ = image::no_class;
  const Decoder* decoder_ = nullptr;
  const eval::DenseHead* head_ = nullptr;
  at::Tensor weights_;  // of each value of a mask
};

void read_mask_options(config::Section section, dataset::MaskOptions& options) {
  section.read("ignore", options.ignore,
               "The mask value that is ignored; in masks of 0 and 255 alone, 255 is a class");
  section.read("class_table", options.table,
               "A text file with a class a line: its name, and perhaps its value or colour");
  section
      .choose("mask_ids", options.ids,
              "What a mask's values are: classes (plain), the objects of one class (instances), or "
              "Cityscapes' raw ids, as auto assumes of files named *_labelIds",
              {"auto", "plain", "instances", "cityscapes"})
      .harmless();  // A resumed run still refuses masks whose classes have changed.
}

dataset::ImageSet open_training_masks(const LabelledImages& data,
                                      const dataset::MaskOptions& options) {
  return cut_for_training(dataset::Masks::open(open_whole_images(data), data.annotations, options),
                          data);
}

Builder read_segmentation(config::Section section, std::string_view /*head*/) {
  SegmentationOptions options;
  section.choose("decoder", options.decoder,
                 "A small feature pyramid, or DeepLab-v2's head on a dilated backbone",
                 {"light", "deeplab"});
  section.read("decoder_width", options.decoder_width, "The light decoder's channels",
               config::between(1, 1024));
  read_mask_options(section, options.masks);
  section.read("class_balance", options.class_balance,
               "A pixel's weight in the loss is its class's share to the power of minus this",
               config::probability);
  section.read("dice_weight", options.dice_weight,
               "The weight of a Dice loss over the batch, beside the cross-entropy",
               config::at_least(0));
  options.framing.read(section);
  options.masks.object_crops = options.framing.object_crops;
  options.validation.read(section, {"val_miou", "val_pixel_accuracy", "val_mean_recall"},
                          /*is_dense=*/true);
  return task_builder<Segmentation>(options, {"classifier"}, [options](const LabelledImages& data) {
    return open_training_masks(data, options.masks);
  });
}

model::KeyValues deeplab_keys(const config::Node& config) {
  if (config.word_at("method.decoder") != "deeplab") return {};
  return {{"output_stride", "8"}};
}

std::optional<fs::path> find_class_table(const LabelledImages& data) {
  const fs::path near = absolute_path(data.annotations.value_or(data.images));
  for (const char* way : {"classes.txt", "../classes.txt", "../class_names.txt"}) {
    fs::path file = (near / way).lexically_normal();
    if (dataset::storage::is_file(file)) return absolute_path(file);
  }
  return std::nullopt;
}

// Of each class but the background, as shares of the mask's side. A strip's area is half its
// outline times its thickness.
void add_thicknesses(const dataset::Mask& mask, int background, std::vector<double>& all) {
  std::array<int64_t, image::no_class + 1> areas{};
  std::array<int64_t, image::no_class + 1> outlines{};
  const std::vector<uint8_t>& pixels = mask.classes;
  for (int64_t i = 0; i < std::ssize(pixels); ++i) {
    ++areas.at(pixels[i]);
    for (const int64_t before : {i % mask.width > 0 ? i - 1 : -1, i - mask.width}) {
      if (before < 0 || pixels[before] == pixels[i]) continue;
      ++outlines.at(pixels[before]);
      ++outlines.at(pixels[i]);
    }
  }
  for (int label = 0; label < image::no_class; ++label) {
    if (label != background && outlines.at(label) > 0)
      all.push_back(2.0 * areas.at(label) / outlines.at(label) / std::sqrt(pixels.size()));
  }
}

AnnotationSurvey survey_masks(const config::Builder& config, const LabelledImages& data) {
  AnnotationSurvey found{.class_table = find_class_table(data)};
  dataset::MaskOptions options{.table = found.class_table};
  config::Reader reader(config.node());
  read_mask_options(reader.root().section("method"), options);
  const dataset::ImageSet images = open_training_masks(data, options);
  const dataset::Masks& masks = dataset::Masks::of(images);
  found.images = images.size();
  const int background = masks.commonest();
  const int64_t all = std::reduce(masks.class_pixels.begin(), masks.class_pixels.end());
  const Permutation order(images.size(), Random(0, Purpose::sampling));
  for (int64_t i = 0; i < images.size() && found.object_sides.size() < objects_surveyed; ++i) {
    add_thicknesses(masks.read(images.entry(order[i]), images.tile(order[i])), background,
                    found.object_sides);
  }
  std::ranges::sort(found.object_sides);
  found.are_objects_rare =
      !found.object_sides.empty() && masks.class_pixels[background] > (1 - rare_pixels) * all;
  return found;
}

// The finest map has a cell for 4 pixels, so a small image gains from being enlarged. Objects are
// not shrunk below that: nearly none if they are rare, and else not the median one.
SideRange segmented_sides(const InitInputs& inputs) {
  const double most = std::min(std::max(inputs.side, std::min(2 * inputs.side, 352.0)),
                               inputs.has_gpu ? 1536.0 : 1024.0);
  SideRange range{0, most};
  if (inputs.is_pretrained) range.images_at_own_size = images_to_fine_tune;
  if (const AnnotationSurvey& found = inputs.annotations; !found.object_sides.empty()) {
    const double thin =
        AnnotationSurvey::quantile(found.object_sides, found.are_objects_rare ? thin_objects : 0.5);
    range.least = std::min(least_thickness / thin, inputs.side);
  }
  return range;
}

void propose_segmentation(config::Builder& config, const InitInputs& inputs, int side) {
  propose_parts(config, inputs, side);
  propose_object_crops(config, inputs, 0.5);
  const bool are_rare = inputs.annotations.are_objects_rare;
  // Their own crops and the Dice loss already favour rare objects.
  config.set("method.class_balance", are_rare ? 0.15 : 0.3, "rare classes count for more");
  if (are_rare) config.set("method.dice_weight", 1, "the objects have few of the pixels");
  if (const std::optional<fs::path>& table = inputs.annotations.class_table)
    config.set("method.class_table", config::quote(table->string()), "found beside the data");
}

Task segmentation_task() {
  return {.name = "segmentation",
          .heads = {"segmentation"},
          .is_dense = true,
          .read = read_segmentation,
          .recognise = recognise_segmenter,
          .implied_keys = deeplab_keys,
          .survey = survey_masks,
          .sides = segmented_sides,
          .propose = propose_segmentation};
}

const Registry<Task> segmentation_entry(segmentation_task);

}  // namespace
}  // namespace swav::tasks
