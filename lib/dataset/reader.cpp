#include "dataset/reader.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>

namespace swav::dataset {
namespace {

constexpr size_t scene_budget = 512 << 20;  // bytes
constexpr int min_glass = 225;

template <typename T>
void copy_window(const std::vector<T>& from, int64_t width, int64_t channels,
                 const image::Window& window, std::vector<T>& to) {
  if ((window.top + window.height) * width * channels > std::ssize(from) ||
      window.left + window.width > width)
    throw image::BrokenImage("it has shrunk since its tiles were listed");
  for (int64_t y = 0; y < window.height; ++y) {
    std::copy_n(&from[((window.top + y) * width + window.left) * channels], window.width * channels,
                &to[y * window.width * channels]);
  }
}

// Whether all but a `share` of the pixels are blank, or else equal to the first.
template <typename T>
bool is_mostly(const std::vector<T>& values, int64_t channels, double share, bool (*is_blank)(T)) {
  const int64_t pixels = std::ssize(values) / channels;
  int64_t others = 0;
  for (int64_t i = 0; i < pixels && others <= share * pixels; ++i) {
    const T* pixel = &values[i * channels];
    others += !std::all_of(pixel, pixel + channels, is_blank) &&
              !std::equal(pixel, pixel + channels, values.data());
  }
  return others <= share * pixels;
}

// False for another format. `out` is as for decode_tiff_window().
bool read_tiff_window(const ImageSet& images, int64_t image, const image::Window& window,
                      auto&... out) {
  bool is_tiff = false;
  images.open_file(image, [&](const image::FilePart& part) {
    is_tiff = image::tiff_extent(part).has_value();
    if (is_tiff) image::decode_tiff_window(part, window, out...);
  });
  return is_tiff;
}

}  // namespace

const image::Decoded& ImageReader::operator()(int64_t image, const image::Detail& need) {
  const Item item = images_.item(image);
  if (!images_.reading().is_rgb()) {
    image::standardise(raster(image), images_.reading(), decoded_.image);
    decoded_.full_width = raster_.width;
    decoded_.full_height = raster_.height;
  } else if (!item.is_tile()) {
    images_.read(image, bytes_);
    image::decode(bytes_, need, decoded_, decoding());
  } else if (!read_tiff_window(images_, image, item.window, decoding(), decoded_)) {
    const std::shared_ptr<const Scene> scene = scene_of(image, /*as_raster=*/false);
    decoded_ = {.full_width = item.window.width,
                .full_height = item.window.height,
                .orientation = scene->picture.orientation,
                .omitted = scene->picture.omitted};
    decoded_.image.reshape(item.window.width, item.window.height);
    copy_window(scene->picture.image.pixels, scene->picture.image.width, 3, item.window,
                decoded_.image.pixels);
  }
  decoded_.tile = images_.tile(image);
  return decoded_;
}

const image::Raster& ImageReader::raster(int64_t image) {
  const Item item = images_.item(image);
  if (!item.is_tile()) {
    images_.read(image, bytes_);
    image::decode_raster(bytes_, decoding(), raster_);
  } else if (!read_tiff_window(images_, image, item.window, raster_)) {
    const std::shared_ptr<const Scene> scene = scene_of(image, /*as_raster=*/true);
    const image::Raster& whole = scene->raster;
    raster_.reshape(item.window.width, item.window.height, whole.bands, whole.depth);
    raster_.scales = whole.scales;
    raster_.no_data = whole.no_data;
    copy_window(whole.values, whole.width, whole.bands, item.window, raster_.values);
  }
  raster_.interpret(images_.reading());
  return raster_;
}

image::Window ImageReader::extent(int64_t image) {
  std::optional<image::Window> whole;
  images_.open_file(image, [&](const image::FilePart& part) { whole = image::tiff_extent(part); });
  if (whole) return *whole;
  if (!images_.reading().is_rgb()) {
    raster(image);
    return {0, 0, raster_.width, raster_.height};
  }
  (*this)(image, {.short_side = 0});
  return {0, 0, decoded_.full_width, decoded_.full_height};
}

bool ImageReader::is_empty(int64_t image) {
  const double share = images_.reading().most_content_of_empty;
  if (images_.reading().is_rgb())
    return is_mostly<uint8_t>((*this)(image).image.pixels, 3, share,
                              [](uint8_t value) { return value >= min_glass; });
  raster(image);
  return is_mostly<float>(raster_.values, raster_.bands, share,
                          [](float value) { return std::isnan(value); });
}

std::shared_ptr<const Scene> ImageReader::scene_of(int64_t image, bool as_raster) {
  const Tiles& tiles = *images_.tiles_;
  const int64_t key = 2 * images_.entry(image) + as_raster;
  // Held while decoding, since the other threads mostly want the same scene.
  const std::scoped_lock lock(tiles.mutex);
  for (const auto& [its_key, scene] : tiles.recent) {
    if (its_key == key) return scene;
  }
  auto scene = std::make_shared<Scene>();
  std::string bytes;
  images_.read_whole(image, bytes);
  if (as_raster) {
    image::decode_raster(bytes, decoding(), scene->raster);
  } else {
    image::decode(bytes, {}, scene->picture, decoding());
  }
  tiles.recent.emplace_front(key, scene);
  size_t total = 0;
  const auto over = std::ranges::find_if(tiles.recent, [&](const auto& kept) {
    total += kept.second->picture.image.pixels.size() + 4 * kept.second->raster.values.size();
    return kept.first != key && total > scene_budget;
  });
  tiles.recent.erase(over, tiles.recent.end());
  return scene;
}

void for_each_image(const ImageSet& images, int threads, const ImageWork& work,
                    const Progress& progress) {
  std::atomic<int64_t> next = 0;
  const auto run_worker = [&](bool shows_progress) {
    ImageReader reader(images);
    try {
      for (int64_t image = next++; image < images.size(); image = next++) {
        const int64_t ahead = std::min(image + images.prefetch_distance() + 1, images.size());
        for (int64_t later = image == 0 ? 1 : ahead - 1; later < ahead; ++later)
          images.prefetch(later);
        work(image, reader);
        if (shows_progress) progress(image + 1);
      }
    } catch (...) {
      next = images.size();
      throw;
    }
  };
  std::vector<std::future<void>> others(std::max(threads, 1) - 1);
  for (auto& other : others) other = std::async(std::launch::async, run_worker, false);
  run_worker(progress != nullptr);
  for (auto& other : others) other.get();
}

void for_each_readable(const ImageSet& images, const ImageWork& work, const Progress& progress) {
  const auto unless_broken = [&](int64_t image, ImageReader& reader) {
    try {
      work(image, reader);
    } catch (const image::BrokenImage&) {  // NOLINT(bugprone-empty-catch)
    }
  };
  for_each_image(images, usual_threads(), unless_broken, progress);
}

int usual_threads() { return std::clamp<int>(std::thread::hardware_concurrency(), 1, 8); }

}  // namespace swav::dataset
