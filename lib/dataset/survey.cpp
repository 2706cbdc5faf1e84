#include "dataset/survey.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>

#include "base/random.h"
#include "image/decode.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

class Surveyor {
 public:
  explicit Surveyor(const ImageSet& images) : images_(images) {}

  // Examines images until none is left. An error ends the other threads' work too.
  void work(const std::function<void(int64_t)>& progress) {
    std::string bytes;
    image::Decoded decoded;
    try {
      for (int64_t image = next_++; image < images_.size(); image = next_++) {
        examine(image, bytes, decoded);
        if (progress) progress(image + 1);
      }
    } catch (...) {
      next_ = images_.size();
      throw;
    }
  }

  Survey finish() && {
    std::ranges::sort(survey_.broken, {}, &Broken::image);
    return std::move(survey_);
  }

 private:
  void examine(int64_t image, std::string& bytes, image::Decoded& decoded) {
    bytes.clear();
    try {
      images_.read(image, bytes);
      image::decode(bytes, {.short_side = 0},
                    decoded);  // The smallest scale still reads all the data.
      const std::scoped_lock lock(mutex_);
      ++survey_.readable;
      ++survey_.formats[std::string(image::format_of_content(bytes)->name)];
      ++survey_.widths.counts[decoded.full_width];
      ++survey_.heights.counts[decoded.full_height];
      ++survey_.short_sides.counts[std::min(decoded.full_width, decoded.full_height)];
    } catch (const image::BrokenImage& error) {
      const std::scoped_lock lock(mutex_);
      survey_.broken.push_back({image, error.what()});
    }
    const std::scoped_lock lock(mutex_);
    survey_.bytes += std::ssize(bytes);
  }

  const ImageSet& images_;
  std::atomic<int64_t> next_ = 0;
  std::mutex mutex_;
  Survey survey_;
};

}  // namespace

int Lengths::quantile(double share) const {
  int64_t total = 0;
  for (const auto& [length, count] : counts) total += count;
  int64_t seen = 0;
  for (const auto& [length, count] : counts) {
    seen += count;
    if (static_cast<double>(seen) >= share * static_cast<double>(total)) return length;
  }
  return 0;
}

ImageSet sample(const ImageSet& images, int64_t count) {
  std::vector<int64_t> chosen =
      Random(0, Purpose::sampling).distinct(std::min(count, images.size()), images.size());
  std::ranges::sort(chosen);
  return images.subset(chosen);
}

Survey survey(const ImageSet& images, int threads, const std::function<void(int64_t)>& progress) {
  Surveyor surveyor(images);
  std::vector<std::future<void>> others(std::max(threads, 1) - 1);
  for (auto& other : others) other = std::async(std::launch::async, [&] { surveyor.work({}); });
  surveyor.work(progress);
  for (auto& other : others) other.get();
  return std::move(surveyor).finish();
}

}  // namespace swav::dataset
