#include "eval/extractor.h"

#include <algorithm>

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include "base/counter.h"
#include "base/error.h"
#include "base/log.h"
#include "device/feed.h"
#include "eval/precision_check.h"

namespace swav::eval {
namespace {

at::Tensor allocate(const Extractor& extractor, int64_t images) {
  return at::empty({images, extractor.width()},
                   at::TensorOptions(extractor.hardware.device).dtype(at::kFloat));
}

// A teacher that knows only RGB sees bands in false colour.
at::Tensor features_of(const Extractor& extractor, const at::Tensor& pixels,
                       const dataset::ImageSet& set, nn::Pass& pass) {
  const model::Model& model = extractor.model;
  const at::Tensor views =
      model.spec.reading.is_rgb() ? model::false_colour(pixels, set.reading()) : pixels;
  return extractor.summarise ? extractor.summarise(views, pass)
                             : model.encode(std::array{views}, pass).pooled.squeeze(1);
}

bool is_missing(const dataset::ImageSet& set, int64_t image) try {
  std::string bytes;
  set.read(image, bytes);
  return false;
} catch (const image::BrokenImage&) {
  return true;
}

// Without the rows that are padding, or whose images are broken.
FeatureBatch readable_rows(const at::Tensor& features, std::span<const int64_t> images) {
  FeatureBatch batch;
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < std::ssize(images); ++row) {
    if (images[row] == loader::Batch::no_image) continue;
    rows.push_back(row);
    batch.images.push_back(images[row]);
  }
  batch.features = features.index_select(0, device::upload(rows, features.device()));
  return batch;
}

// Tells an outage from broken images, by whether those that were `read` are still there. All ranks
// call it after each batch.
void check_for_outage(const dataset::ImageSet& set, std::span<const int64_t> read, bool has_broken,
                      const dist::World& world) {
  const bool are_gone =
      has_broken && !read.empty() &&
      std::ranges::all_of(read, [&](int64_t image) { return is_missing(set, image); });
  if (world.agree({are_gone})[0] == 0) return;
  throw Outage("images in {} have vanished while they were being read; check its file system",
               set.source().string());
}

// Every rank's batch in rank order, which is the images' order.
FeatureBatch join(const FeatureBatch& own, int64_t batch_size, const dist::Group& ranks) {
  const at::Tensor features = at::zeros({batch_size, own.features.size(1)}, at::kFloat);
  const at::Tensor images = at::full({batch_size}, loader::Batch::no_image, at::kLong);
  features.narrow(0, 0, own.features.size(0)).copy_(own.features);
  std::ranges::copy(own.images, images.data_ptr<int64_t>());

  const at::Tensor everyones = ranks.gather(images).flatten();
  return readable_rows(ranks.gather(features).flatten(0, 1),
                       std::span(everyones.const_data_ptr<int64_t>(), everyones.size(0)));
}

}  // namespace

void FeatureBatch::append(const FeatureBatch& batch) {
  features.narrow(0, std::ssize(images), batch.features.size(0)).copy_(batch.features);
  std::ranges::copy(batch.images, std::back_inserter(images));
}

Labelled FeatureBatch::labelled(const dataset::ImageSet& set) const {
  std::vector<int64_t> labels = images;
  for (int64_t& image : labels) image = set.label(image);
  return {features, device::upload(labels, features.device())};
}

Extractor Extractor::with_fixed_precision() const {
  Extractor same = *this;
  same.bfloat16 = Bfloat16::off;
  return same;
}

Extractor Extractor::with_precision_for(const dataset::ImageSet& images) const {
  if (bfloat16 != Bfloat16::checked) return *this;
  Extractor same = with_fixed_precision();
  if (!summarise && !view && keeps_features_in_bfloat16(*this, images))
    same.bfloat16 = Bfloat16::on;
  return same;
}

Extractor Extractor::for_head() const {
  if (!model.head || model.head->pooled_columns() == 0) return *this;
  Extractor same = *this;
  same.columns = model.backbone->features() + model.head->pooled_columns();
  same.summarise = [&own = model](const at::Tensor& views, nn::Pass& pass) {
    return own.head->pool(own.encode(std::array{views}, pass, model::Want::maps), pass);
  };
  return same;
}

void Extractor::for_each_batch(const dataset::ImageSet& images, const UseBatch& use) const {
  const c10::NoGradGuard no_gradients;
  if (replay && !summarise && !view) {
    replay(*this, images, use);
    return;
  }
  const bool is_mixed = with_precision_for(images).bfloat16 == Bfloat16::on;
  const loader::Plan whole = loader::in_order(0, images.size(), batch_size);
  const loader::Plan own = [whole, rank = world.rank(), ranks = world.size()](int64_t round) {
    return whole(round * ranks + rank);
  };
  device::Feed feed(images, own,
                    {.views = view.value_or(model.spec.view),
                     .batch_size = batch_size,
                     .workers = hardware.workers,
                     .replace_broken = false},
                    hardware.device);
  std::optional<Counter> counter;
  if (shows_progress) counter.emplace(activity, images.size());
  nn::Pass pass = is_mixed ? nn::Pass::mixed() : nn::Pass(nn::Mode::evaluate, hardware.type);
  std::vector<int64_t> read;  // the first image and the latest
  for (int64_t done = 0; done < images.size(); done += batch_size * world.size()) {
    world.throw_if_stopped();
    FeatureBatch batch{.features = allocate(*this, 0)};
    std::optional<device::Batch> loaded;
    world.sharing_outages([&] { loaded = feed.next(); });
    if (loaded) {
      batch = readable_rows(features_of(*this, loaded->views.front(), images, pass), loaded->used);
      leave_out(loaded->broken, images);
    }
    if (!batch.images.empty())
      read = {(read.empty() ? batch.images : read).front(), batch.images.back()};
    check_for_outage(images, read, loaded && !loaded->broken.empty(), world);
    use(batch);
    if (counter) counter->show(std::min(done + batch_size * world.size(), images.size()));
  }
}

void Extractor::leave_out(std::span<const dataset::Broken> broken,
                          const dataset::ImageSet& images) const {
  if (left_out) *left_out += std::ssize(broken);
  if (!names_broken) return;
  for (const dataset::Broken& one : broken) {
    log::write(log::Level::rank_warning,
               fmt::format("leaving out {}: {}", images.name(one.image), one.reason));
  }
}

FeatureBatch Extractor::all(const dataset::ImageSet& images) const {
  FeatureBatch joined{.features = allocate(*this, images.size() / world.size() + batch_size)};
  for_each_batch(images, [&](const FeatureBatch& batch) { joined.append(batch); });
  joined.features = joined.features.narrow(0, 0, std::ssize(joined.images));
  return joined;
}

void Extractor::stream_to_lead(const dataset::ImageSet& images, const UseBatch& use,
                               bool may_be_none) const {
  bool has_any = false;
  for_each_batch(images, [&](const FeatureBatch& own) {
    const FeatureBatch batch = join(own, batch_size, world.host());
    if (batch.images.empty()) return;
    if (!formats::is_finite(batch.features)) {
      throw Error("the features are not finite at or soon after {}; try --precision fp32",
                  images.name(batch.images.front()));
    }
    has_any = true;
    if (world.is_lead()) use(batch);
  });
  if (!has_any && !may_be_none)
    throw InputError("no image in {} is readable", images.source().string());
}

FeatureBatch Extractor::collect_on_lead(const dataset::ImageSet& images) const {
  const int64_t most = world.is_lead() ? images.size() : 0;
  FeatureBatch all{at::empty({most, width()}, at::kFloat)};
  stream_to_lead(images, [&](const FeatureBatch& batch) { all.append(batch); });
  all.features = all.features.narrow(0, 0, std::ssize(all.images));
  return all;
}

int64_t inference_batch(const model::Model& model, at::Device device, std::optional<int> size) {
  // Enough to share out evenly and to pay for reading the weights; a GPU takes more to fill.
  const int64_t values = device.is_cpu() ? 400'000'000 : 2'000'000'000;
  return std::clamp<int64_t>(
      values / model.backbone->activations(size.value_or(model.spec.view.size)), 1, 256);
}

}  // namespace swav::eval
