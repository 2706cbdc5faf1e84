#include "eval/features.h"

#include <algorithm>

#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>

#include "base/log.h"
#include "device/feed.h"
#include "device/upload.h"

namespace swav::eval {
namespace {

at::Tensor allocate(const Extractor& extractor, int64_t images) {
  return at::empty({images, extractor.encoder.backbone.features()},
                   at::TensorOptions(extractor.hardware.device).dtype(at::kFloat));
}

}  // namespace

image::CenterCrop evaluation_view(int size) {
  return {.size = size, .resize = size <= 112 ? size : size * 256 / 224};
}

void FeatureBatch::append(const FeatureBatch& batch) {
  features.narrow(0, std::ssize(images), batch.features.size(0)).copy_(batch.features);
  std::ranges::copy(batch.images, std::back_inserter(images));
  std::ranges::copy(batch.broken, std::back_inserter(broken));
}

Labelled FeatureBatch::labelled(const dataset::ImageSet& set) const {
  std::vector<int64_t> labels = images;
  for (int64_t& image : labels) image = set.label(image);
  return {features, device::upload(labels, features.device())};
}

void name_broken(std::span<const dataset::Broken> broken, const dataset::ImageSet& set,
                 std::string_view consequence) {
  for (const dataset::Broken& one : broken) {
    log::write(log::Level::rank_warning,
               fmt::format("{} {}: {}", consequence, set.name(one.image), one.reason));
  }
}

void Extractor::for_each_batch(const dataset::ImageSet& images,
                               const std::function<void(const FeatureBatch&)>& use) const {
  const c10::NoGradGuard no_gradients;
  const loader::Plan whole = loader::in_order(0, images.size(), batch_size);
  const loader::Plan own = [whole, rank = world.rank(), ranks = world.size()](int64_t round) {
    return whole(round * ranks + rank);
  };
  device::Feed feed(images, own,
                    {.views = view,
                     .batch_size = batch_size,
                     .workers = hardware.workers,
                     .replace_broken = false},
                    hardware.device);
  model::Pass pass(model::Mode::evaluate, hardware.type);
  for (int64_t done = 0; done < images.size(); done += batch_size * world.size()) {
    world.throw_if_stopped();
    FeatureBatch batch{.features = allocate(*this, 0)};
    if (std::optional<device::Views> views = feed.next()) {
      std::vector<int64_t> rows;
      for (int64_t row = 0; row < views->images(); ++row) {
        if (views->batch.used[row] == loader::Batch::no_image) continue;
        rows.push_back(row);
        batch.images.push_back(views->batch.used[row]);
      }
      batch.features = encoder(views->runs, pass)
                           .squeeze(1)
                           .index_select(0, device::upload(rows, hardware.device));
      batch.broken = std::move(views->batch.broken);
    }
    use(batch);
    if (progress) progress(std::min(done + batch_size * world.size(), images.size()));
  }
}

FeatureBatch Extractor::all(const dataset::ImageSet& images) const {
  FeatureBatch joined{.features = allocate(*this, images.size() / world.size() + batch_size)};
  for_each_batch(images, [&](const FeatureBatch& batch) { joined.append(batch); });
  joined.features = joined.features.narrow(0, 0, std::ssize(joined.images));
  return joined;
}

}  // namespace swav::eval
