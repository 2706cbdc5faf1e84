#include "features/pass.h"

#include <algorithm>

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include "base/counter.h"
#include "base/error.h"
#include "base/log.h"
#include "device/upload.h"
#include "formats/tensors.h"

namespace swav::features {
namespace {

// Every rank's batch in rank order, which is the images' order.
eval::FeatureBatch join(const eval::FeatureBatch& own, int64_t batch_size,
                        const dist::Group& ranks) {
  const at::Tensor features = at::zeros({batch_size, own.features.size(1)}, at::kFloat);
  const at::Tensor images = at::full({batch_size}, loader::Batch::no_image, at::kLong);
  features.narrow(0, 0, own.features.size(0)).copy_(own.features);
  std::ranges::copy(own.images, images.data_ptr<int64_t>());

  const at::Tensor everyones = ranks.gather(images).flatten();
  eval::FeatureBatch joined;
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < everyones.size(0); ++row) {
    const int64_t image = everyones.const_data_ptr<int64_t>()[row];
    if (image == loader::Batch::no_image) continue;
    rows.push_back(row);
    joined.images.push_back(image);
  }
  joined.features =
      ranks.gather(features).flatten(0, 1).index_select(0, device::upload(rows, at::kCPU));
  return joined;
}

}  // namespace

dataset::ImageSet open_images(const fs::path& source, const dist::World& world) {
  dataset::ImageSet images = dataset::ImageSet::open(source);
  world.require_same("image list", std::to_string(images.fingerprint()));
  for (const std::string& note : images.notes()) log::warn("{}", note);
  return images;
}

void stream_to_lead(const eval::Extractor& extractor, const dataset::ImageSet& images,
                    const std::function<void(const eval::FeatureBatch&)>& use) {
  Counter counter("embedding", images.size());
  eval::Extractor counted = extractor;
  counted.progress = counter.listener();
  bool has_any = false;
  counted.for_each_batch(images, [&](const eval::FeatureBatch& own) {
    eval::name_broken(own.broken, images, "the features leave out");
    const eval::FeatureBatch batch = join(own, extractor.batch_size, extractor.world.host());
    if (batch.images.empty()) return;
    if (!formats::is_finite(batch.features)) {
      throw Error("the features are not finite at or soon after {}; try --precision fp32",
                  images.name(batch.images.front()));
    }
    has_any = true;
    if (extractor.world.is_lead()) use(batch);
  });
  if (!has_any) throw InputError("no image in {} is readable", images.source().string());
}

eval::FeatureBatch collect_on_lead(const eval::Extractor& extractor,
                                   const dataset::ImageSet& images) {
  const int64_t most = extractor.world.is_lead() ? images.size() : 0;
  eval::FeatureBatch all{at::empty({most, extractor.encoder.backbone.features()}, at::kFloat)};
  stream_to_lead(extractor, images, [&](const eval::FeatureBatch& batch) { all.append(batch); });
  all.features = all.features.narrow(0, 0, std::ssize(all.images));
  return all;
}

}  // namespace swav::features
