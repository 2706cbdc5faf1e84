#include "tasks/segmentation/segmenter.h"

#include <cmath>

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "base/log.h"
#include "dataset/listing.h"
#include "image/drawing.h"
#include "tasks/validation.h"

namespace swav::tasks {
namespace {

using image::DenseView;

constexpr int longest_pass = 1536;  // pixels a side, of the image and of the model's view of it
constexpr int pass_overlap = 8;  // A pass gives way to its neighbours over an eighth of its side.
constexpr int64_t logits_at_once = 8 << 20;

const weights::Key<std::string> values_key("mask_values",
                                           "A segmenter's mask value or colour for each class");
const weights::Key<std::string> palette_key("mask_palette", "The palette of its training masks");
const weights::Key<weights::Numbers> view_key(
    "dense_view", "The zoom, area, width and height at which it sees an image; 0 if unused");

// A part of one axis that goes through the model, and the part of that whose predictions are kept.
struct Span {
  int start;
  int length;
  int kept_start;
  int kept_end;
};

std::vector<Span> cut_axis(int length, double zoom, bool is_fixed) {
  const int most = std::max(static_cast<int>(longest_pass / std::max(zoom, 0.5)), 2 * pass_overlap);
  if (length <= most || (is_fixed && length <= 4 * longest_pass)) return {{0, length, 0, length}};
  const int margin = most / pass_overlap;
  std::vector<Span> parts;
  for (int kept = 0; kept < length; kept += most - 2 * margin)
    parts.push_back({std::clamp(kept - margin, 0, length - most), most, kept,
                     std::min(kept + most - 2 * margin, length)});
  return parts;
}

class Segmenter : public eval::DenseHead {
 public:
  struct Result {
    at::Tensor classes;  // uint8 [height, width], on the CPU
    double probability;  // the mean of the likeliest class's
  };

  Segmenter(std::unique_ptr<Decoder> decoder, dataset::MaskCode code, DenseView view)
      : DenseHead("segmentation", {.classes = code.classes}),
        decoder_(std::move(decoder)),
        code_(std::move(code)),
        view_(view) {}

  std::optional<DenseView> dense_view() const override { return view_; }

  std::vector<image::Geometry> windows(const image::Image& image) const override {
    const auto [across, down] = view_.zooms(image.width, image.height);
    const auto seen = [&](double length) {
      return static_cast<int>(std::max(std::lround(length / view_.unit), 1L)) * view_.unit;
    };
    std::vector<image::Geometry> all;
    for (const auto& [y, x] : cut(image)) {
      all.push_back(image::stretch({x.start, y.start, x.length, y.length}, seen(x.length * across),
                                   seen(y.length * down)));
    }
    return all;
  }

  at::Tensor outputs_for(const std::vector<at::Tensor>& maps, nn::Pass& pass) const override {
    return (*decoder_)({maps.begin(), maps.end()}, pass).tensor().to(at::kFloat);
  }

  std::vector<std::string> columns() const override { return {"mask", "probability"}; }

  std::vector<std::string> files_for(const eval::OutputPaths& paths) const override {
    std::vector<std::string> names = {paths.name("masks", ".png"), paths.name("overlays", ".jpg")};
    if (!paths.place.empty()) names.push_back(paths.name("masks", ".tif"));
    return names;
  }

  eval::Prediction predict_dense(const model::Model& model, const eval::DenseImage& image,
                                 const eval::OutputPaths& paths) const override {
    const image::Decoded& source = image.source;
    const auto [classes, probability] = segment(image);
    if (!std::isfinite(probability))
      throw Error("the logits of {} are not finite; try --precision fp32", paths.file_name);
    const std::span pixels(classes.const_data_ptr<uint8_t>(), classes.numel());
    paths.write("masks", ".png",
                image::encode_mask(pixels, source.image.width, source.image.height));
    if (!paths.place.empty()) {
      paths.write(
          "masks", ".tif",
          image::encode_geotiff_mask(pixels, source.image.width, source.image.height, paths.place));
    }
    image::Image overlay = image::false_colour(source.image, model.spec.reading);
    image::tint(overlay, pixels);
    return {{paths.name("masks", ".png"), fmt::format("{:.6f}", probability)},
            fmt::format("{:.0f}% sure", 100 * probability),
            probability,
            paths.show(overlay)};
  }

  std::vector<model::Output> exported(const nn::Value& input,
                                      const model::Encoded<nn::Value>& features,
                                      nn::Pass& pass) const override {
    return {{"logits",
             resize((*decoder_)(features.maps, pass), input, decoder_->aligns_corners()),
             {std::ssize(outputs.classes), model::Output::any, model::Output::any}}};
  }

  formats::Metadata metadata() const override {
    formats::Metadata stored = TaskHead::metadata();
    values_key.set(stored, code_.text());
    if (!code_.palette.empty()) palette_key.set(stored, code_.palette_text());
    view_key.set(stored, {view_.zoom, view_.area, view_.width, view_.height});
    return stored;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const LabelledImages& data) const override {
    const dataset::ImageSet images =
        dataset::Masks::open(open_whole_images(data), data.annotations, {.code = code_});
    return make_evaluator(images, std::bind_front(&Segmenter::score, this));
  }

 private:
  // The rows and the columns of each window.
  std::vector<std::array<Span, 2>> cut(const image::Image& image) const {
    const auto [across, down] = view_.zooms(image.width, image.height);
    std::vector<std::array<Span, 2>> parts;
    for (const Span& y : cut_axis(image.height, down, view_.width > 0)) {
      for (const Span& x : cut_axis(image.width, across, view_.width > 0)) parts.push_back({y, x});
    }
    return parts;
  }

  Result segment(const eval::DenseImage& computed) const {
    const image::Image& image = computed.source.image;
    Result result{at::zeros({image.height, image.width}, at::kByte), 0};
    for (size_t window = 0; const auto& [y, x] : cut(image)) {
      const at::Tensor& coarse = computed.outputs.at(window++);
      result.classes.slice(0, y.kept_start, y.kept_end)
          .slice(1, x.kept_start, x.kept_end)
          .copy_(likeliest(coarse, y.length, x.length)
                     .slice(0, y.kept_start - y.start, y.kept_end - y.start)
                     .slice(1, x.kept_start - x.start, x.kept_end - x.start));
      result.probability += coarse.softmax(1).amax(1).mean().item<double>() *
                            (y.kept_end - y.kept_start) * (x.kept_end - x.kept_start) /
                            result.classes.numel();
    }
    return result;
  }

  // A large image never has all its logits at once. A CPU takes a class at a time, which it finds
  // in its cache, and a GPU as many as save it launches.
  at::Tensor likeliest(const at::Tensor& coarse, int64_t height, int64_t width) const {
    const int64_t count =
        coarse.is_cpu() ? 1 : std::max<int64_t>(logits_at_once / height / width, 1);
    at::Tensor best;
    at::Tensor classes;
    for (int64_t first = 0; first < coarse.size(1); first += count) {
      const at::Tensor logits = ops::resize(coarse.slice(1, first, first + count).contiguous(),
                                            height, width, decoder_->aligns_corners())[0];
      if (first == 0) {
        std::tie(best, classes) = logits.max(0);
        classes = classes.to(at::kByte);
      } else if (count == 1) {
        classes.masked_fill_(logits[0].gt(best), first);
        best.clamp_min_(logits[0]);
      } else {
        const auto [own, places] = logits.max(0);
        classes = places.add(first).to(at::kByte).where(own.gt(best), classes);
        best.clamp_min_(own);
      }
    }
    return classes.cpu();
  }

  eval::Metrics score(const eval::Extractor& extractor, const dataset::ImageSet& images) const {
    const int64_t count = std::ssize(outputs.classes);
    const at::Tensor confusion =
        at::zeros({count, count}, at::kLong);  // by the true class, then the predicted one
    const at::Tensor totals = at::zeros({2}, at::kDouble);  // of images, and of what shows a NaN
    eval::for_each_dense(extractor, *this, images, [&](const eval::DenseImage& image) {
      const dataset::Mask mask = dataset::Masks::of(images).read(images.entry(image.index));
      if (mask.width != image.source.image.width || mask.height != image.source.image.height)
        throw image::BrokenImage("it no longer has its mask's size");
      const Result result = segment(image);
      const at::Tensor own = at::zeros({count, count}, at::kLong);
      auto* cells = own.data_ptr<int64_t>();
      for (const auto* predicted = result.classes.const_data_ptr<uint8_t>();
           const uint8_t truth : mask.classes) {
        if (truth != image::no_class) ++cells[truth * count + *predicted];
        ++predicted;
      }
      return [&, own, probability = result.probability] {
        confusion.add_(own);
        totals.add_(at::tensor({1.0, 0 * probability}, at::kDouble));
      };
    });
    extractor.world.host().sum(confusion);
    extractor.world.host().sum(totals);
    const at::Tensor right = confusion.diagonal().to(at::kDouble).mul(100);
    const at::Tensor ious =
        right.div(confusion.sum(0).add(confusion.sum(1)).sub(confusion.diagonal()));
    const at::Tensor truths = confusion.sum(1).to(at::kDouble);
    const auto commonest = truths.max().mul(100).div(truths.sum()).item<double>();
    eval::Metrics metrics = {{"miou", ious.nanmean().add(totals[1]).item<double>()},
                             {"pixel_accuracy", right.sum().div(confusion.sum()).item<double>()},
                             {"mean_recall", right.div(confusion.sum(1)).nanmean().item<double>()},
                             {"trivial_miou", commonest / truths.gt(0).sum().item<double>()},
                             {"trivial_pixel_accuracy", commonest},
                             {"images", totals[0].item<double>()}};
    dataset::NameSample absent;
    for (int64_t i = 0; i < count; ++i) {
      if (const auto iou = ious[i].item<double>(); !std::isnan(iou)) {
        metrics.emplace_back(eval::metric_of_class("iou", outputs.classes[i]), iou);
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

}  // namespace

const eval::DenseHead& attach_segmenter(model::Model& model, std::unique_ptr<Decoder> decoder,
                                        const dataset::MaskCode& code, DenseView view) {
  // Maps lie as in training if each is half the size of the one before.
  view.unit = view.width > 0 ? model.backbone->least_size() : model.backbone->size_multiple();
  return model.attach(std::make_unique<Segmenter>(std::move(decoder), code, view));
}

void recognise_segmenter(const weights::Weights& weights, model::Model& model) {
  const formats::Metadata& stored = weights.metadata;
  const dataset::MaskCode code = dataset::MaskCode::parse(values_key.in(stored).value_or(""),
                                                          weights::keys::classes.in(stored).value(),
                                                          palette_key.in(stored).value_or(""));
  const int64_t classes = std::ssize(code.classes);
  const weights::Numbers numbers = view_key.in(stored).value_or(weights::Numbers());
  const int64_t width = weights.extent("classifier.output.weight", 4, 1);
  const bool is_deeplab = weights.tensors.contains("classifier.conv2d_list.0.weight");
  if (numbers.size() != 4 || classes > image::no_class || (width == 0 && !is_deeplab)) return;
  // --image-size scales the view.
  const double zoom =
      model.spec.view.size / weights::keys::image_size.in(stored).value_or(model.spec.view.size);
  const DenseView view{zoom * numbers[0], zoom * zoom * numbers[1], zoom * numbers[2],
                       zoom * numbers[3]};
  attach_segmenter(
      model, is_deeplab ? make_deeplab(model, classes) : make_light_decoder(model, classes, width),
      code, view);
}

}  // namespace swav::tasks
