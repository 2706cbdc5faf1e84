// A class for each pixel: the options, the loss, and init's rules.

#include <cmath>
#include <numeric>

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "base/text.h"
#include "config/paths.h"
#include "config/render.h"
#include "ops/losses/pixel_loss.h"
#include "tasks/segmentation/segmenter.h"
#include "tasks/validation.h"

namespace swav::tasks {
namespace {

struct SegmentationOptions {
  enum class Kind { light, deeplab };

  Kind decoder = Kind::light;
  int decoder_width = 64;
  double class_balance = 0;
  std::vector<int64_t> view;
  dataset::MaskOptions masks;
  ValidationOptions validation;
};

using image::DenseView;

// Training scales a crop by its image's area, which for images of one size is a fixed zoom.
DenseView view_like_training(const image::CropGroup& group, std::span<const int64_t> areas) {
  const double seen = group.size * group.columns() / std::midpoint(group.scale[0], group.scale[1]);
  const bool are_alike = areas[areas.size() * 9 / 10] <= 1.2 * areas[areas.size() / 10];
  return are_alike ? DenseView{.zoom = std::sqrt(seen / areas[areas.size() / 2])}
                   : DenseView{.area = seen};
}

std::string format_shares(const dataset::Masks& masks) {
  const auto all = static_cast<double>(std::reduce(masks.areas.begin(), masks.areas.end()));
  std::string text;
  double rest = 100;
  for (size_t i = 0; i < masks.class_pixels.size(); ++i) {
    const double share = 100 * masks.class_pixels[i] / all;
    text += fmt::format("{} {:.2g}%, ", printable(masks.code.classes[i]), share);
    rest -= share;
  }
  return text + fmt::format("ignored {:.1f}%", std::abs(rest));
}

class Segmentation : public methods::Method {
 public:
  Segmentation(const SegmentationOptions& options, const Context& context)
      : ranks_(context.world.all()) {
    const dataset::Masks& masks = dataset::Masks::of(context.images);
    const int64_t classes = std::ssize(masks.code.classes);
    if (std::ranges::count_if(masks.class_pixels, std::identity()) < 2)
      context.config.refuse(
          "data.targets",
          "has masks of one class; check method.class_table, and method.ignore, which may be null");
    DenseView view = view_like_training(only_group(context), masks.areas);
    if (!options.view.empty())
      view = {.width = 1.0 * options.view[0], .height = 1.0 * options.view[1]};
    std::unique_ptr<Decoder> decoder =
        options.decoder == SegmentationOptions::Kind::deeplab
            ? make_deeplab(context.model, classes)
            : make_light_decoder(context.model, classes, options.decoder_width);
    decoder_ = decoder.get();
    head_ = &attach_segmenter(context.model, std::move(decoder), masks.code, view);
    see_whole_images(context.model);
    const image::CropGroup& group = only_group(context);
    const double squares = 1.0 * group.count * group.columns() / group.size;
    const model::Kept kept = decoder_->kept(context.model.backbone->map_sides(group.size));
    // The loss has a few numbers for each pixel.
    context.setup.kept = {squares * kept.activations,
                          squares * (kept.floats + 3.0 * group.size * group.size)};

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
    const at::Tensor logits = head_->outputs_for(features.maps, step.pass);
    return global_mean(ops::pixel_loss(logits, masks, weights_, decoder_->aligns_corners()),
                       total_weight(step.batch), ranks_);
  }

  bool is_mean_over_images() const override { return true; }

  at::Tensor total_weight(const device::Batch& batch) const override {
    return weights_.take(batch.annotations.front().to(at::kLong)).sum();
  }

 private:
  const dist::Group& ranks_;
  const Decoder* decoder_ = nullptr;
  const eval::DenseHead* head_ = nullptr;
  at::Tensor weights_;  // of each value of a mask
};

Builder read_segmentation(config::Section section, std::string_view /*head*/) {
  SegmentationOptions options;
  section.choose("decoder", options.decoder,
                 "A small feature pyramid, or DeepLab-v2's head on a dilated backbone",
                 {"light", "deeplab"});
  section.read("decoder_width", options.decoder_width, "The light decoder's channels",
               config::between(1, 1024));
  section.read("ignore", options.masks.ignore,
               "The mask value that is ignored; in masks of 0 and 255 alone, 255 is a class");
  section.read("class_table", options.masks.table,
               "A text file with a class a line: its name, and perhaps its value or colour");
  section.choose("mask_ids", options.masks.ids,
                 "cityscapes maps its raw ids to 19 classes; auto does for files named *_labelIds",
                 {"auto", "plain", "cityscapes"});
  section.read("class_balance", options.class_balance,
               "A pixel's weight in the loss is its class's share to the power of minus this",
               config::probability);
  section
      .read("view", options.view,
            "The width and height that a whole image is scored at; [] is the scale of training",
            config::between(1, 4096))
      .harmless();
  if (!options.view.empty() && options.view.size() != 2)
    section.reject("view", "must be a width and a height, such as [1024, 512]");
  options.validation.read(section, {"val_miou", "val_pixel_accuracy", "val_mean_recall"},
                          /*is_dense=*/true);
  return task_builder<Segmentation>(options, {"classifier"}, [options](const LabelledImages& data) {
    return dataset::Masks::open(open_whole_images(data), data.annotations, options.masks);
  });
}

model::KeyValues deeplab_keys(const config::Node& config) {
  if (config.word_at("method.decoder") != "deeplab") return {};
  return {{"output_stride", "8"}};
}

// The finest map has a cell for 4 pixels, so a small image gains from being enlarged.
double largest_segmented_side(const InitInputs& inputs) {
  return std::min(std::max(inputs.side, std::min(2 * inputs.side, 352.0)),
                  inputs.has_gpu ? 1536.0 : 1024.0);
}

void propose_class_table(config::Builder& config, const InitInputs& inputs) {
  const std::optional<std::string> targets = config.given("data.targets");
  const fs::path near = fs::absolute(targets ? config::expand_path(*targets, {}) : inputs.images);
  for (const char* way : {"classes.txt", "../classes.txt"}) {
    const fs::path file = (near / way).lexically_normal();
    if (std::error_code absent; fs::is_regular_file(file, absent)) {
      config.set("method.class_table", config::quote(file.string()), "found beside the data");
      return;
    }
  }
}

// Parts of the image, at about the scale that it is then scored at.
void propose_segmentation(config::Builder& config, const InitInputs& inputs, int side) {
  const int patch = inputs.patch_size;
  int crop = std::min(in_cells(0.6 * side), inputs.has_gpu ? 512 : 224);
  crop = std::max(crop / patch, 1) * patch;
  const double share = std::min(std::pow(1.0 * crop / side, 2), 2 / 3.0);
  config.set("augment.crops",
             fmt::format("[{{size: {}, scale: [{:.3g}, {:.3g}]}}]", crop, 0.5 * share, 1.5 * share),
             "`swav-train preview` shows them");
  config.set("augment.ratio", "[0.9, 1.1]");
  config.set("method.class_balance", 0.3, "rare classes count for more");
  propose_class_table(config, inputs);
}

Task segmentation_task() {
  return {.name = "segmentation",
          .heads = {"segmentation"},
          .is_dense = true,
          .read = read_segmentation,
          .recognise = recognise_segmenter,
          .implied_keys = deeplab_keys,
          .largest_side = largest_segmented_side,
          .propose = propose_segmentation};
}

const Registry<Task> segmentation_entry(segmentation_task);

}  // namespace
}  // namespace swav::tasks
