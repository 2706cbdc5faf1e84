#include "dataset/survey.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>

#include "base/random.h"
#include "base/text.h"
#include "image/decode.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

// A reduced picture of a few pixels says nothing of the full one.
bool is_blank(const image::Image& image) {
  const std::vector<uint8_t>& values = image.pixels;
  return values.size() >= 3 * 16 && std::equal(values.begin() + 3, values.end(), values.begin());
}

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
      // The smallest scale still reads all the data.
      image::decode(bytes, {.short_side = 0}, decoded);
      const bool has_one_colour = is_blank(decoded.image);
      const std::scoped_lock lock(mutex_);
      ++survey_.readable;
      ++survey_.formats[std::string(image::format_of_content(bytes)->name)];
      ++survey_.widths.counts[decoded.full_width];
      ++survey_.heights.counts[decoded.full_height];
      ++survey_.short_sides.counts[std::min(decoded.full_width, decoded.full_height)];
      count_losses(image, decoded.losses);
      if (has_one_colour) count(image, survey_.blank);
    } catch (const image::BrokenImage& error) {
      const std::scoped_lock lock(mutex_);
      survey_.broken.push_back({image, error.what()});
    }
    const std::scoped_lock lock(mutex_);
    survey_.bytes += std::ssize(bytes);
  }

  void count(int64_t image, Finding& finding) const {
    if (finding.images++ > 0 && finding.first < image) return;
    finding.first = image;
    finding.first_name = images_.name(image);
  }

  void count_losses(int64_t image, const image::Losses& losses) {
    if (losses.bands > 0) count(image, survey_.dropped_bands);
    survey_.most_bands_dropped = std::max(survey_.most_bands_dropped, losses.bands);
    if (losses.has_more_pages) count(image, survey_.dropped_pages);
    if (losses.alpha == image::Losses::Alpha::dropped) count(image, survey_.dropped_alpha);
    if (losses.alpha == image::Losses::Alpha::drawn) count(image, survey_.drawn_alpha);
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

std::vector<std::string> Survey::notes() const {
  std::vector<std::string> found;
  const auto say = [&](const Finding& finding, std::string_view what, std::string_view remedy) {
    if (finding.images == 0) return;
    found.push_back(fmt::format("{} in {} of {} looked at ({}{}); {}", what,
                                with_commas(finding.images), count_of(readable, "image"),
                                finding.images > 1 ? "such as " : "", finding.first_name, remedy));
  };
  say(dropped_bands, fmt::format("up to {} dropped", count_of(most_bands_dropped, "band")),
      "only the first band of a grey TIFF is used, or the first three of an RGB one, so save "
      "those that matter as RGB");
  say(dropped_pages, "further pages or frames dropped",
      "only the first is used, so if they are channels or slices, merge or split them");
  say(dropped_alpha, "alpha channel dropped",
      "transparent pixels show their stored colours, so if that hides anything, flatten them");
  say(drawn_alpha, "a drawing only in the alpha channel",
      "it is painted on white, or on black if its ink is light");
  say(blank, "only one colour", "a blank picture teaches nothing, so check how it was saved");
  return found;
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

void require_readable(const ImageSet& images) {
  if (survey(sample(images, 4), 1).readable > 0) return;
  const ImageSet tried = sample(images, 1000);
  const Survey found = survey(tried, 4);
  if (found.readable > 0) return;
  throw InputError(
      "none of the {} images tried in {} is readable, such as {} ({}); check its paths",
      tried.size(), images.source().string(), tried.name(0), found.broken.at(0).reason);
}

}  // namespace swav::dataset
