#include "tasks/segmentation/segmenter.h"

#include <cmath>

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "base/log.h"
#include "dataset/listing.h"
#include "image/drawing.h"
#include "tasks/validation.h"
#include "tasks/windows.h"

namespace swav::tasks {
namespace {

using image::DenseView;

constexpr int64_t logits_at_once = 8 << 20;

const weights::Key<std::string> values_key("mask_values",
                                           "A segmenter's mask value or colour for each class");
const weights::Key<std::string> palette_key("mask_palette", "The palette of its training masks");
const weights::Key<double> background_key("background",
                                          "The number of the class that its overlays leave out");

class Segmenter : public eval::DenseHead {
 public:
  struct Result {
    at::Tensor classes;  // uint8 [height, width], on the CPU
    double probability;  // the mean of the likeliest class's
  };

  Segmenter(std::unique_ptr<Decoder> decoder, dataset::MaskCode code, int background,
            DenseView view)
      : DenseHead("segmentation", {.classes = code.classes}),
        decoder_(std::move(decoder)),
        code_(std::move(code)),
        background_(background),
        view_(view) {}

  std::optional<DenseView> dense_view() const override { return view_; }

  std::vector<image::Geometry> windows(const image::Image& image) const override {
    return window_geometries(view_, image);
  }

  at::Tensor outputs_for(const model::Features& features, nn::Pass& pass) const override {
    return (*decoder_)({features.maps.begin(), features.maps.end()}, pass).tensor().to(at::kFloat);
  }

  std::vector<std::string> columns() const override { return {"mask", "probability"}; }

  std::vector<std::string> files_for(const eval::OutputPaths& paths) const override {
    std::vector<std::string> names = {paths.name("masks", ".png"), paths.name("overlays", ".jpg")};
    if (!paths.place.empty()) names.push_back(paths.name("masks", ".tif"));
    return names;
  }

  eval::Prediction predict_dense(const model::Model& model, const eval::DenseImage& image,
                                 const eval::OutputPaths& paths) const override {
    return predict_beside(model, image, paths, std::nullopt);
  }

  std::optional<eval::Truth> find_truth(const LabelledImages& data) const override {
    if (!data.annotations && !dataset::Masks::may_be_beside(dataset::ImageSet::open(data.images)))
      return std::nullopt;
    const dataset::ImageSet images = open_masks(data);
    return eval::Truth{
        images, [this, images](const model::Model& model, const eval::DenseImage& image,
                               const eval::OutputPaths& paths, int64_t own) {
          return predict_beside(model, image, paths, mask_of(images, own, image.source.image));
        }};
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
    if (background_ != image::no_class) background_key.set(stored, background_);
    store_view(view_, stored);
    return stored;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const LabelledImages& data) const override {
    return make_evaluator(open_masks(data), std::bind_front(&Segmenter::score, this));
  }

 private:
  dataset::ImageSet open_masks(const LabelledImages& data) const {
    return dataset::Masks::open(open_whole_images(data), data.annotations, {.code = code_});
  }

  static dataset::Mask mask_of(const dataset::ImageSet& images, int64_t own,
                               const image::Image& image) {
    dataset::Mask mask = dataset::Masks::of(images).read(images.entry(own));
    if (mask.width != image.width || mask.height != image.height)
      throw image::BrokenImage("it no longer has its mask's size");
    return mask;
  }

  eval::Prediction predict_beside(const model::Model& model, const eval::DenseImage& image,
                                  const eval::OutputPaths& paths,
                                  const std::optional<dataset::Mask>& truth) const {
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
    const auto draw = [&](std::span<const uint8_t> mask, std::string_view kind) {
      image::Image overlay = image::false_colour(source.image, model.spec.reading);
      image::draw_regions(overlay, mask, outputs.classes, background_);
      return paths.show(overlay, kind);
    };
    eval::Prediction prediction{{paths.name("masks", ".png"), fmt::format("{:.6f}", probability)},
                                fmt::format("{:.0f}% sure", 100 * probability),
                                probability,
                                draw(pixels, "overlays")};
    if (!truth) return prediction;
    const dataset::Mask& mask = *truth;
    int64_t wrong = 0;
    for (size_t i = 0; i < pixels.size(); ++i)
      wrong += mask.classes[i] != image::no_class && mask.classes[i] != pixels[i];
    prediction.certainty = -1.0 * wrong / std::ssize(pixels);
    prediction.caption =
        fmt::format("{:.3g}% of the pixels are wrong", 100.0 * wrong / std::ssize(pixels));
    prediction.truth = draw(mask.classes, "truth");
    return prediction;
  }

  Result segment(const eval::DenseImage& computed) const {
    const image::Image& image = computed.source.image;
    Result result{at::zeros({image.height, image.width}, at::kByte), 0};
    for (size_t window = 0; const auto& [y, x] : cut_windows(view_, image)) {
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
      const dataset::Mask mask = mask_of(images, image.index, image.source.image);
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
  int background_;
  DenseView view_;
};

}  // namespace

const eval::DenseHead& attach_segmenter(model::Model& model, std::unique_ptr<Decoder> decoder,
                                        const dataset::MaskCode& code, int background,
                                        const DenseView& view) {
  return model.attach(std::make_unique<Segmenter>(std::move(decoder), code, background,
                                                  fitted_to(*model.backbone, view)));
}

void recognise_segmenter(const weights::Weights& weights, model::Model& model) {
  const formats::Metadata& stored = weights.metadata;
  const dataset::MaskCode code = dataset::MaskCode::parse(values_key.in(stored).value_or(""),
                                                          weights::keys::classes.in(stored).value(),
                                                          palette_key.in(stored).value_or(""));
  const int64_t classes = std::ssize(code.classes);
  const std::optional<DenseView> view = stored_view(weights, model);
  const int64_t width = weights.extent("classifier.output.weight", 4, 1);
  const bool is_deeplab = weights.tensors.contains("classifier.conv2d_list.0.weight");
  if (!view || classes > image::no_class || (width == 0 && !is_deeplab)) return;
  attach_segmenter(
      model, is_deeplab ? make_deeplab(model, classes) : make_light_decoder(model, classes, width),
      code,
      static_cast<int>(std::clamp<double>(background_key.in(stored).value_or(image::no_class), 0,
                                          image::no_class)),
      *view);
}

}  // namespace swav::tasks
