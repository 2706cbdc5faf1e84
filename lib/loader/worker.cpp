#include "loader/worker.h"

#include <algorithm>

#include "base/text.h"

namespace swav::loader {
namespace {

constexpr int64_t max_replacements = 1000;  // tried for one row

}  // namespace

Worker::Worker(const dataset::ImageSet& images, const LoaderSettings& settings,
               const Layout& layout)
    : images_(images),
      settings_(settings),
      layout_(layout),
      need_(image::detail_for(settings.views)) {}

int64_t Worker::fill(const Rows& rows, int64_t row, uint8_t* slot,
                     std::vector<dataset::Broken>& broken) {
  const int64_t asked = rows.images[row];
  if (const image::Image* image = load(asked, broken)) {
    render(*image, rows, row, slot);
    return asked;
  }
  if (!settings_.replace_broken) {
    for (const Run& run : layout_.runs) {
      std::fill_n(place(slot, row, run.first_crop), run.crops * run.crop_bytes(), 0);
    }
    return Batch::no_image;
  }

  const std::string reason = broken.back().reason;
  const auto epoch = static_cast<uint64_t>(rows.epoch);
  const auto position = static_cast<uint64_t>(rows.first_position + row);
  const Permutation others(images_.size(),
                           Random(settings_.seed, Purpose::replacement, {epoch, position}));
  const int64_t tries = std::min(images_.size(), max_replacements);
  for (int64_t i = 0; i < tries; ++i) {
    if (const image::Image* image = load(others[i], broken)) {
      render(*image, rows, row, slot);
      return others[i];
    }
  }
  throw InputError(
      "cannot read {} ({}), nor any of {} tried in its place; see what is wrong with "
      "`swav-train scan` on {}",
      images_.name(asked), reason, count_of(tries, "image"), images_.source().string());
}

const image::Image* Worker::load(int64_t image, std::vector<dataset::Broken>& broken) {
  if (settings_.cache) {
    if (const image::Image* kept = settings_.cache->find(image, need_)) return kept;
  }
  try {
    images_.read(image, bytes_);
    image::decode(bytes_, need_, decoded_);
  } catch (const image::BrokenImage& error) {
    broken.push_back({image, error.what()});
    return nullptr;
  }
  if (settings_.cache) settings_.cache->offer(image, decoded_);
  return &decoded_.image;
}

uint8_t* Worker::place(uint8_t* slot, int64_t row, int crop) const {
  const Run& run = *std::ranges::find_if(
      layout_.runs, [&](const Run& each) { return crop < each.first_crop + each.crops; });
  return slot + run.offset + (row * run.crops + crop - run.first_crop) * run.crop_bytes();
}

void Worker::render(const image::Image& image, const Rows& rows, int64_t row, uint8_t* slot) {
  if (const auto* center = std::get_if<image::CenterCrop>(&settings_.views)) {
    renderer_.render(image, image::center_crop(*center, image.width, image.height),
                     place(slot, row, 0));
    return;
  }
  const auto epoch = static_cast<uint64_t>(rows.epoch);
  const auto position = static_cast<uint64_t>(rows.first_position + row);
  int crop = 0;
  for (const image::CropGroup& group : std::get<std::vector<image::CropGroup>>(settings_.views)) {
    for (const int end = crop + group.count; crop < end; ++crop) {
      const Random random(settings_.seed, Purpose::augment,
                          {epoch, position, static_cast<uint64_t>(crop)});
      renderer_.render(image, image::draw_crop(group, image.width, image.height, random),
                       place(slot, row, crop));
    }
  }
}

}  // namespace swav::loader
