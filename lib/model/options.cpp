#include "model/options.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace swav::model {

const Family* family_of(std::string_view arch) {
  const std::string name = arch.empty() ? Options().arch : lowercase(arch);
  for (const Family& family : families()) {
    if (std::ranges::count(family.architectures, name) > 0) return &family;
  }
  return nullptr;
}

weights::Weights read_weights(const fs::path& source) {
  std::map<std::string, weights::Naming> namings;
  for (const Family& family : families()) namings[family.name] = family.naming;
  return weights::read_backbone(source, namings);
}

void Options::read(config::Section section) {
  using config::between;
  std::vector<std::string> names;
  for (const Family& each : families())
    std::ranges::copy(each.architectures, std::back_inserter(names));
  section.choose("arch", arch,
                 "The backbone, or that of model.init if unset; w2, w4 and w5 widen every layer",
                 names);
  family = family_of(arch);
  section.keep_superseded(
      [own = family](const std::string& earlier) { return family_of(earlier) == own; });
  make_backbone = family->read(section, arch);
  section.read("sync_batch_norm", sync_batch_norm,
               "Share batch norm's statistics between ranks; off, results depend on their number");
  section.read("batch_norm_images", batch_norm_images,
               "Images that share batch norm's statistics; null is the whole batch",
               config::at_least(1));
  section.read("freeze_backbone", freeze_backbone,
               "Train only the head, on a backbone in evaluation mode");
  section.read("head_warmup", head_warmup,
               "Train only the head for this long, so that its noise cannot harm a good backbone");
  section.read("hidden_dim", hidden_dim,
               "Width of the projection head; 0 makes it one linear layer", between(0, 1 << 20));
  section.read("feature_dim", feature_dim, "Length of an embedding", between(1, 1 << 20));
  section.read("head_batch_norm", head_batch_norm, "Whether the projection head has batch norm");
  section.read("init", init, "Pretrained weights to start from, as in fine-tuning; not a resume");
  if (batch_norm_images && !sync_batch_norm) {
    section.reject("batch_norm_images",
                   "needs model.sync_batch_norm; set that to true, or this to null");
  }
}

int64_t batch_norm_images(const Options& options, int64_t images, int ranks) {
  if (!options.sync_batch_norm) return images;
  const int64_t present = images * ranks;
  const int64_t wanted = options.batch_norm_images.value_or(present);
  return wanted >= present ? present : std::gcd(wanted, present);
}

ops::Sharing share_statistics(const Options& options, int64_t images, const dist::World& world) {
  const int64_t group = batch_norm_images(options, images, world.size());
  const int64_t slice = std::gcd(group, images);
  // The fewest consecutive ranks that hold whole groups.
  const auto ranks = static_cast<int>(group / slice);
  return {.ranks = &world.neighbours(ranks),
          .slices = images / slice,
          .slices_per_group = group / slice};
}

}  // namespace swav::model
