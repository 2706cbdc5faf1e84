#include "eval/precision_check.h"

#include <ATen/ops/cosine_similarity.h>

#include "base/log.h"
#include "dataset/survey.h"

namespace swav::eval {
namespace {

constexpr int64_t least_images_to_check = 100;
constexpr int64_t images_checked = 8;
// The aim is 0.999 for every image. The worst of a set is often three times as far off as a
// sample's.
constexpr double least_cosine = 0.9997;
// Images that are much alike pass the first test whatever happens to the differences between them.
constexpr double least_centred_cosine = 0.995;

at::Tensor features_with(Extractor::Bfloat16 bfloat16, const Extractor& of,
                         const dataset::ImageSet& images) {
  const dist::World alone;
  const Extractor extractor{.model = of.model,
                            .hardware = of.hardware,
                            .world = alone,
                            .batch_size = std::min(of.batch_size, images.size()),
                            .names_broken = false,
                            .bfloat16 = bfloat16};
  return extractor.all(images).features.cpu().to(at::kDouble);
}

double lowest_cosine(const at::Tensor& a, const at::Tensor& b) {
  return at::cosine_similarity(a, b, 1).min().item<double>();
}

bool keeps_features(const Extractor& extractor, const dataset::ImageSet& sample) {
  const at::Tensor exact = features_with(Extractor::Bfloat16::off, extractor, sample);
  const at::Tensor rounded = features_with(Extractor::Bfloat16::on, extractor, sample);
  if (exact.size(0) < images_checked / 2 || rounded.sizes() != exact.sizes()) return false;
  const at::Tensor mean = exact.mean(0);
  const double cosine = lowest_cosine(exact, rounded);
  const double centred = lowest_cosine(exact.sub(mean), rounded.sub(mean));
  const bool keeps = cosine >= least_cosine && centred >= least_centred_cosine;
  log::info(
      "embedding in {}: on {} images, bf16 features have a cosine of at least {:.5f} with fp32's, "
      "and {:.5f} about their mean",
      keeps ? "bf16" : "fp32", exact.size(0), cosine, centred);
  return keeps;
}

}  // namespace

bool keeps_features_in_bfloat16(const Extractor& extractor, const dataset::ImageSet& images) {
  if (images.size() < least_images_to_check) return false;
  bool keeps = false;
  extractor.world.on_lead(
      [&] { keeps = keeps_features(extractor, dataset::sample(images, images_checked)); });
  return extractor.world.agree({keeps})[0] != 0;
}

}  // namespace swav::eval
