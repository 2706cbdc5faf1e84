#include "loader/worker.h"

#include <algorithm>

#include "base/text.h"

namespace swav::loader {

Worker::Worker(const dataset::ImageSet& images, const LoaderSettings& settings,
               const Layout& layout, const std::optional<ObjectSampler>& objects)
    : images_(images),
      settings_(settings),
      layout_(layout),
      objects_(objects),
      need_(image::detail_for(settings.views)),
      reader_(images) {}

int64_t Worker::fill(const Rows& rows, int64_t row, uint8_t* slot,
                     std::vector<dataset::Broken>& broken) {
  constexpr int64_t max_replacements = 1000;
  const auto try_to_fill = [&](int64_t image, std::optional<int> label = {}) {
    try {
      render(image, label, rows, row, slot);
      return true;
    } catch (const image::BrokenImage& error) {
      broken.push_back({image, error.what()});
      return false;
    }
  };
  const auto epoch = static_cast<uint64_t>(rows.epoch);
  const auto position = static_cast<uint64_t>(rows.first_position + row);
  if (objects_) {
    const auto chosen = (*objects_)(Random(settings_.seed, Purpose::objects, {epoch, position}));
    if (chosen && try_to_fill(chosen->image, chosen->label)) return chosen->image;
  }
  const int64_t asked = rows.images[row];
  if (try_to_fill(asked)) return asked;
  if (!settings_.replace_broken) {
    for (const Run& run : layout_.runs) {
      std::fill_n(slot + run.offset + row * run.crops * run.crop_bytes(),
                  run.crops * run.crop_bytes(), 0);
    }
    return Batch::no_image;
  }

  const std::string reason = broken.back().reason;
  const Permutation others(images_.size(),
                           Random(settings_.seed, Purpose::replacement, {epoch, position}));
  const int64_t tries = std::min(images_.size(), max_replacements);
  for (int64_t i = 0; i < tries; ++i) {
    if (try_to_fill(others[i])) return others[i];
  }
  throw InputError(
      "cannot read {} ({}), nor any of {} tried in its place; see what is wrong with "
      "`swav-train scan` on {}",
      images_.name(asked), reason, count_of(tries, "image"), images_.source().string());
}

const image::Decoded& Worker::load(int64_t image) {
  if (settings_.cache) {
    if (const image::Decoded* kept = settings_.cache->find(image, need_)) return *kept;
  }
  const image::Decoded& decoded = reader_(image, need_);
  if (settings_.cache) settings_.cache->offer(image, decoded);
  return decoded;
}

void Worker::render(int64_t image, std::optional<int> label, const Rows& rows, int64_t row,
                    uint8_t* slot) {
  const image::Decoded& source = load(image);
  const auto& [width, height] = std::pair(source.image.width, source.image.height);
  const Run* run = layout_.runs.data();
  if (const auto* view = std::get_if<image::View>(&settings_.views)) {
    renderer_.render(source.image, image::crop_for(*view, source.image), images_.reading(),
                     slot + run->offset + row * run->crop_bytes());
    return;
  }
  const auto epoch = static_cast<uint64_t>(rows.epoch);
  const auto position = static_cast<uint64_t>(rows.first_position + row);
  const dataset::Targets* targets = images_.targets().get();
  int crop = 0;
  for (const image::CropGroup& group : std::get<std::vector<image::CropGroup>>(settings_.views)) {
    if (crop == run->first_crop + run->crops) ++run;
    for (const int end = crop + group.count; crop < end; ++crop) {
      Random random(settings_.seed, Purpose::augment,
                    {epoch, position, static_cast<uint64_t>(crop)});
      auto window =
          targets ? targets->choose_window(images_.entry(image), source, random) : std::nullopt;
      if (targets && label && !window) {
        if (const auto point = targets->point_on(*label, images_.entry(image), source, random))
          window = image::draw_window_around(group, width, height, *point, random);
      }
      const image::Crop choices = image::draw_crop(group, width, height, random, window);
      const int64_t place = row * run->crops + crop - run->first_crop;
      renderer_.render(source.image, choices, images_.reading(),
                       slot + run->offset + place * run->crop_bytes());
      if (targets)
        targets->write(images_.entry(image), source, choices.geometry,
                       slot + run->target_offset + place * run->target_bytes);
    }
  }
}

}  // namespace swav::loader
