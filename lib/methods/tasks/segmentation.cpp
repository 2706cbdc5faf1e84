// A class for each pixel.

#include <cmath>
#include <numeric>

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "base/log.h"
#include "base/text.h"
#include "dataset/labels.h"
#include "dataset/masks.h"
#include "image/drawing.h"
#include "methods/registry.h"
#include "methods/tasks/decoders.h"
#include "methods/tasks/task.h"
#include "ops/pixel_loss.h"

namespace swav::methods {
namespace {

constexpr int longest_pass = 1536;  // pixels a side, of the image and of the model's view of it
constexpr int pass_overlap = 8;  // A pass gives way to its neighbours over an eighth of its side.

struct SegmentationOptions {
  enum class Kind { light, deeplab };

  Kind decoder = Kind::light;
  int decoder_width = 64;
  double class_balance = 0;
  std::vector<int64_t> view;
  dataset::MaskOptions masks;
  ValidationOptions validation;
};

// The size at which the model sees a whole image: one of these is set.
struct DenseView {
  double zoom = 0;
  double area = 0;
  double width = 0;
  double height = 0;

  // Training scales a crop by its image's area, which for images of one size is a fixed zoom.
  static DenseView like_training(const image::CropGroup& group, std::span<const int64_t> areas) {
    const double seen =
        group.size * group.columns() / std::midpoint(group.scale[0], group.scale[1]);
    const bool are_alike = areas[areas.size() * 9 / 10] <= 1.2 * areas[areas.size() / 10];
    return are_alike ? DenseView{.zoom = std::sqrt(seen / areas[areas.size() / 2])}
                     : DenseView{.area = seen};
  }

  std::array<double, 2> zooms(const image::Image& image) const {
    if (width > 0) return {width / image.width, height / image.height};
    const double both = area > 0 ? std::sqrt(area / image.width / image.height) : zoom;
    return {both, both};
  }
};

// A part of one axis that goes through the model, and the part of that whose answers are kept.
struct Stretch {
  int start;
  int length;
  int kept_start;
  int kept_end;
};

std::vector<Stretch> cut_axis(int length, double zoom, bool is_fixed) {
  const int most = std::max(static_cast<int>(longest_pass / std::max(zoom, 0.5)), 2 * pass_overlap);
  if (length <= most || (is_fixed && length <= 4 * longest_pass)) return {{0, length, 0, length}};
  const int margin = most / pass_overlap;
  std::vector<Stretch> parts;
  for (int kept = 0; kept < length; kept += most - 2 * margin)
    parts.push_back({std::clamp(kept - margin, 0, length - most), most, kept,
                     std::min(kept + most - 2 * margin, length)});
  return parts;
}

class Segmenter : public TaskHead {
 public:
  struct Result {
    at::Tensor classes;  // uint8 [height, width], on the CPU
    double probability;  // the mean of the likeliest class's
  };

  Segmenter(std::unique_ptr<Decoder> decoder, dataset::MaskCode code, DenseView view)
      : TaskHead("segmentation", code.classes),
        decoder_(std::move(decoder)),
        code_(std::move(code)),
        view_(view) {}

  const Decoder& decoder() const { return *decoder_; }

  Result segment(const eval::Extractor& extractor, const image::Image& image) const {
    model::Pass pass(model::Mode::evaluate, extractor.hardware.type);
    const auto [across, down] = view_.zooms(image);
    // Maps lie as in training if each is half the size of the one before.
    const int patch = extractor.model.backbone->least_size();
    const int unit = patch > 1 || view_.width > 0 ? patch : 32;
    const auto seen = [&](double length) {
      return static_cast<int>(std::max(std::lround(length / unit), 1L)) * unit;
    };
    Result result{at::zeros({image.height, image.width}, at::kByte), 0};
    for (const Stretch& y : cut_axis(image.height, down, view_.width > 0)) {
      for (const Stretch& x : cut_axis(image.width, across, view_.width > 0)) {
        const image::Geometry geometry = image::stretch(
            {x.start, y.start, x.length, y.length}, seen(x.length * across), seen(y.length * down));
        const at::Tensor coarse =
            (*decoder_)(extractor.encode(image, geometry, pass).maps, pass).to(at::kFloat);
        result.classes.slice(0, y.kept_start, y.kept_end)
            .slice(1, x.kept_start, x.kept_end)
            .copy_(likeliest(coarse, y.length, x.length)
                       .slice(0, y.kept_start - y.start, y.kept_end - y.start)
                       .slice(1, x.kept_start - x.start, x.kept_end - x.start));
        result.probability += coarse.softmax(1).amax(1).mean().item<double>() *
                              (y.kept_end - y.kept_start) * (x.kept_end - x.kept_start) /
                              result.classes.numel();
      }
    }
    return result;
  }

  bool is_dense() const override { return true; }
  std::vector<std::string> columns() const override { return {"mask", "probability"}; }

  model::Prediction predict_dense(const eval::Extractor& extractor, const image::Decoded& source,
                                  const Outlet& outlet) const override {
    const auto [classes, probability] = segment(extractor, source.image);
    if (!std::isfinite(probability))
      throw Error("the logits of {} are not finite; try --precision fp32", outlet.file_name);
    const std::span pixels(classes.const_data_ptr<uint8_t>(), classes.numel());
    outlet.write("masks", ".png",
                 image::encode_mask(pixels, source.image.width, source.image.height));
    image::Image overlay = image::false_colour(source.image, extractor.model.spec.reading);
    image::tint(overlay, pixels);
    return {{fmt::format("masks/{}.png", outlet.stem.string()), fmt::format("{:.6f}", probability)},
            fmt::format("{:.0f}% sure", 100 * probability),
            probability,
            outlet.show(overlay)};
  }

  std::vector<model::Graph::Output> describe(
      model::Graph& graph, const model::Graph::Features& features) const override {
    return {{"logits",
             graph("resize", {decoder_->describe(graph, features.maps), model::Graph::input},
                   {{"align_corners", int64_t{decoder_->aligns_corners()}}}),
             {std::ssize(outputs.classes), model::Graph::any, model::Graph::any}}};
  }

  formats::Metadata metadata() const override {
    formats::Metadata facts = TaskHead::metadata();
    facts["mask_values"] = code_.text();
    facts["dense_view"] =
        fmt::format("{} {} {} {}", view_.zoom, view_.area, view_.width, view_.height);
    return facts;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const Examples& examples) const override {
    const dataset::ImageSet images =
        dataset::Masks::open(open_whole_images(examples), examples.targets, {.code = code_});
    return make_evaluator(images,
                          [this](const eval::Extractor& extractor, const dataset::ImageSet& set) {
                            return score(extractor, set);
                          });
  }

 private:
  // A class at a time, so that a large image never has all its logits at once.
  at::Tensor likeliest(const at::Tensor& coarse, int64_t height, int64_t width) const {
    const auto enlarged = [&](int64_t number) {
      return ops::resize(coarse.narrow(1, number, 1).contiguous(), height, width,
                         decoder_->aligns_corners())
          .view({height, width});
    };
    const at::Tensor best = enlarged(0).clone();
    const at::Tensor classes = at::zeros({height, width}, coarse.options().dtype(at::kByte));
    for (int64_t number = 1; number < coarse.size(1); ++number) {
      const at::Tensor own = enlarged(number);
      classes.masked_fill_(own.gt(best), number);
      best.clamp_min_(own);
    }
    return classes.cpu();
  }

  eval::Metrics score(const eval::Extractor& extractor, const dataset::ImageSet& images) const {
    const int64_t count = std::ssize(outputs.classes);
    const at::Tensor confusion =
        at::zeros({count, count}, at::kLong);               // by the true class, then the guess
    const at::Tensor totals = at::zeros({2}, at::kDouble);  // of images, and of what shows a NaN
    extractor.for_each_image(images, {}, [&](int64_t image, const image::Decoded& source) {
      const dataset::Mask mask = dataset::Masks::of(images).read(images.entry(image));
      if (mask.width != source.image.width || mask.height != source.image.height)
        throw image::BrokenImage("it no longer has its mask's size");
      const Result result = segment(extractor, source.image);
      auto* cells = confusion.data_ptr<int64_t>();
      for (const auto* guess = result.classes.const_data_ptr<uint8_t>();
           const uint8_t truth : mask.classes) {
        if (truth != image::no_class) ++cells[truth * count + *guess];
        ++guess;
      }
      totals.add_(at::tensor({1.0, 0 * result.probability}, at::kDouble));
    });
    extractor.world.host().sum(confusion);
    extractor.world.host().sum(totals);
    const at::Tensor right = confusion.diagonal().to(at::kDouble).mul(100);
    const at::Tensor ious =
        right.div(confusion.sum(0).add(confusion.sum(1)).sub(confusion.diagonal()));
    eval::Metrics metrics = {{"miou", ious.nanmean().add(totals[1]).item<double>()},
                             {"pixel_accuracy", right.sum().div(confusion.sum()).item<double>()},
                             {"mean_recall", right.div(confusion.sum(1)).nanmean().item<double>()},
                             {"images", totals[0].item<double>()}};
    dataset::Examples absent;
    for (int64_t i = 0; i < count; ++i) {
      if (const auto iou = ious[i].item<double>(); !std::isnan(iou)) {
        metrics.emplace_back(figure_of("iou", outputs.classes[i]), iou);
      } else {
        absent.add(outputs.classes[i]);
      }
    }
    if (absent.count() > 0 && extractor.names_broken)
      log::info("mIoU leaves out the classes in neither the masks nor the predictions: {}",
                absent.text());
    return metrics;
  }

  std::unique_ptr<Decoder> decoder_;
  dataset::MaskCode code_;
  DenseView view_;
};

std::string describe_shares(const dataset::Masks& masks) {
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

class Segmentation : public Method {
 public:
  Segmentation(const SegmentationOptions& options, const Context& context)
      : ranks_(context.world.all()) {
    const dataset::Masks& masks = dataset::Masks::of(context.images);
    const int64_t classes = std::ssize(masks.code.classes);
    if (std::ranges::count_if(masks.class_pixels, std::identity()) < 2)
      context.config.refuse(
          "data.targets",
          "has masks of one class; check method.class_table, and method.ignore, which may be null");
    DenseView view = DenseView::like_training(only_group(context), masks.areas);
    if (!options.view.empty())
      view = {.width = 1.0 * options.view[0], .height = 1.0 * options.view[1]};
    head_ = &context.model.attach(std::make_unique<Segmenter>(
        options.decoder == SegmentationOptions::Kind::deeplab
            ? make_deeplab(context.model, classes)
            : make_light_decoder(context.model, classes, options.decoder_width),
        masks.code, view));
    see_whole_images(context.model);

    const at::Tensor pixels = at::tensor(masks.class_pixels, at::kDouble);
    const at::Tensor weights = at::zeros({image::no_class + 1});
    weights.slice(0, 0, classes)
        .copy_(pixels.div(pixels.sum()).add(1e-3).pow(-options.class_balance));
    weights_ = weights.to(context.device);
    context.setup.facts.push_back(fmt::format("classes: {}", classes));
    context.setup.facts.push_back("their pixels: " + describe_shares(masks));
    options.validation.set_up(*head_, context);
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor& views = step.batch.views.front();
    const at::Tensor masks = step.batch.answers.front().view({-1, views.size(2), views.size(3)});
    const at::Tensor logits = head_->decoder()(features.maps, step.pass).to(at::kFloat);
    return global_mean(ops::pixel_loss(logits, masks, weights_, head_->decoder().aligns_corners()),
                       weights_.take(masks.to(at::kLong)).sum(), ranks_);
  }

 private:
  const dist::Group& ranks_;
  const Segmenter* head_ = nullptr;
  at::Tensor weights_;  // of each value of a mask
};

}  // namespace

Builder read_segmentation(config::Section section, std::string_view /*head*/) {
  SegmentationOptions options;
  section.choose("decoder", options.decoder,
                 "A small feature pyramid, or DeepLab-v2's head on a dilated backbone",
                 {"light", "deeplab"});
  section.read("decoder_width", options.decoder_width, "The light decoder's channels",
               config::between(1, 1024));
  section.read(
      "ignore", options.masks.ignore,
      "The mask value that counts for nothing; in masks of 0 and 255 alone, 255 is a class");
  section.read("class_table", options.masks.table,
               "A text file with a class a line: its name, and perhaps its value or colour");
  section.choose("mask_ids", options.masks.ids,
                 "cityscapes maps its raw ids to 19 classes; auto does for files named *_labelIds",
                 {"auto", "plain", "cityscapes"});
  section.read("class_balance", options.class_balance,
               "A pixel weighs its class's share to minus this power", config::probability);
  section
      .read("view", options.view,
            "The width and height that a whole image is scored at; [] is the scale of training",
            config::between(1, 4096))
      .harmless();
  if (!options.view.empty() && options.view.size() != 2)
    section.reject("view", "must be a width and a height, such as [1024, 512]");
  options.validation.read(section, {"val_miou", "val_pixel_accuracy", "val_mean_recall"},
                          /*is_dense=*/true);
  Builder found = builder<Segmentation>(options);
  found.want = model::Want::maps;
  found.open = [masks = options.masks](const Examples& examples) {
    return dataset::Masks::open(open_whole_images(examples), examples.targets, masks);
  };
  return found;
}

void recognise_segmenter(const model::Weights& weights, model::Model& model) {
  if (!TaskHead::is_of("segmentation", weights)) return;
  formats::Metadata facts = weights.metadata;
  const dataset::MaskCode code =
      dataset::MaskCode::parse(facts["mask_values"], model::decode_classes(facts));
  const int64_t classes = std::ssize(code.classes);
  std::vector<double> numbers;
  for (const std::string& word : dataset::split_words(facts["dense_view"], " "))
    numbers.push_back(dataset::number_of(word).value_or(0));
  const int64_t width = weights.extent("classifier.output.weight", 4, 1);
  const bool is_deeplab = weights.tensors.contains("classifier.conv2d_list.0.weight");
  if (numbers.size() != 4 || classes > image::no_class || (width == 0 && !is_deeplab)) return;
  // --image-size scales the view.
  const double zoom =
      model.spec.view.size / dataset::number_of(facts["image_size"]).value_or(model.spec.view.size);
  const DenseView view{zoom * numbers[0], zoom * zoom * numbers[1], zoom * numbers[2],
                       zoom * numbers[3]};
  model.attach(std::make_unique<Segmenter>(
      is_deeplab ? make_deeplab(model, classes) : make_light_decoder(model, classes, width), code,
      view));
}

}  // namespace swav::methods
