#include "image/raster.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

constexpr int64_t max_raster_values = int64_t{1} << 30;
constexpr double max_stddevs = 50;  // of most of an image from the bands' means
constexpr double min_mean_of_counts = 16;

void make_upright(Raster& raster, int orientation) {
  if (orientation <= 1 || orientation > 8) return;
  if (!raster.mask.empty()) {
    Raster mask{raster.width, raster.height, 1, std::move(raster.mask)};
    make_upright(mask, orientation);
    raster.mask = std::move(mask.values);
  }
  const std::vector<float> stored = raster.values;
  const int64_t width = raster.width;
  const int64_t height = raster.height;
  if (orientation >= 5) std::swap(raster.width, raster.height);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const auto [to_x, to_y] = upright_point({x + 0.5, y + 0.5}, width, height, orientation);
      const int64_t to = static_cast<int64_t>(to_y) * raster.width + static_cast<int64_t>(to_x);
      std::copy_n(&stored[(y * width + x) * raster.bands], raster.bands,
                  &raster.values[to * raster.bands]);
    }
  }
}

// A file of another depth or in other units would look blank, and still get a confident prediction.
void require_known_units(const Raster& raster, const Reading& reading,
                         std::span<const int64_t> chosen) {
  const size_t pixels = raster.values.size() / raster.bands;
  int64_t count = 0;
  int64_t far_out = 0;
  double least = ValueSpread::infinity;
  double most = -least;
  for (size_t pixel = 0; pixel < pixels; pixel += pixels / 61 + 1) {
    for (size_t channel = 0; channel < chosen.size(); ++channel) {
      const double value = raster.values[pixel * raster.bands + chosen[channel]];
      if (std::isnan(value) || value == 0 || is_usual_no_data(value)) continue;
      ++count;
      far_out += std::abs(value - reading.mean[channel]) > max_stddevs * reading.stddev[channel];
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  // No bytes have such statistics, and no fractions of 1.
  const double mean = std::ranges::max(reading.mean);
  const double stddev = std::ranges::max(reading.stddev);
  const bool is_shallow = raster.depth == "uint8" && raster.scales.empty();
  const bool are_fractions = least > 0 && most <= 1 && least < most;
  const bool is_too_shallow = is_shallow && (mean > 255 || stddev > 128);
  const bool needs_counts = are_fractions && mean > min_mean_of_counts;
  if (2 * far_out <= count && !is_too_shallow && !needs_counts) return;
  throw BrokenImage(
      "its {} values{} run from about {:g} to {:g}, but the model's bands have means of up to {:g} "
      "and standard deviations of up to {:g}; save it at the depth and in the units of the "
      "training images, or give --band-mean and --band-std for its own",
      raster.depth, raster.scales.empty() ? "" : ", after the scale and offset that it declares,",
      least, most, mean, stddev);
}

void take_true_values(Raster& raster, const Reading& reading) {
  std::vector<float>& values = raster.values;
  const size_t bands = raster.bands;
  if (!raster.no_data && reading.no_data) raster.no_data = static_cast<float>(*reading.no_data);
  if (!reading.decoding.applies_scale) raster.scales.clear();
  const bool is_masked = reading.decoding.alpha == Decoding::Alpha::flatten;
  for (size_t i = 0; i < raster.mask.size() && is_masked; ++i) {
    if (raster.mask[i] == 0) std::fill_n(&values[i * bands], bands, NAN);
  }
  if (!raster.no_data && raster.scales.empty() && !raster.depth.starts_with("float")) return;
  const float marked = raster.no_data.value_or(NAN);
  // The ends of the floats, which stand for no data, are often declared with too few digits.
  for (float& value : values) value = value == marked || std::abs(value) > 3.4e38F ? NAN : value;
  for (size_t band = 0; const Scale scale : raster.scales) {
    for (size_t i = band++; i < values.size(); i += bands) values[i] = scale(values[i]);
  }
}

void split_into_windows(Raster& raster, std::span<const std::array<double, 2>> windows) {
  if (raster.bands != 1)
    throw BrokenImage("it has {} bands, and data.windows is for images with one", raster.bands);
  const std::vector<float> whole = raster.values;
  raster.reshape(raster.width, raster.height, std::ssize(windows), "float32");
  for (size_t band = 0; const auto& [level, width] : windows) {
    const auto low = static_cast<float>(level - width / 2);
    const auto high = static_cast<float>(level + width / 2);
    for (size_t i = 0; i < whole.size(); ++i)
      raster.values[i * windows.size() + band] = std::clamp(whole[i], low, high);
    ++band;
  }
}

// A band with one value becomes 0.
void convert_to_z_scores(Raster& raster) {
  for (int band = 0; band < raster.bands; ++band) {
    const auto for_each_value = [&](auto use) {
      for (size_t i = band; i < raster.values.size(); i += raster.bands) {
        if (!std::isnan(raster.values[i])) use(raster.values[i]);
      }
    };
    double count = 0;
    double mean = 0;
    double squares = 0;
    for_each_value([&](double value) {
      ++count;
      mean += value;
    });
    mean /= count;
    for_each_value([&](double value) { squares += (value - mean) * (value - mean); });
    const double factor = squares > 0 ? std::sqrt(count / squares) : 0;
    for_each_value([&](float& value) { value = static_cast<float>((value - mean) * factor); });
  }
}

}  // namespace

void Raster::reshape(int64_t new_width, int64_t new_height, int64_t new_bands,
                     std::string new_depth) {
  check_size(new_width, new_height);
  if (new_bands < 1 || new_bands > max_bands)
    throw BrokenImage("it has {} bands, and the limit is {}; save those that matter", new_bands,
                      max_bands);
  if (new_width * new_height * new_bands > max_raster_values) {
    throw BrokenImage("{} x {} pixels of {} bands are over the limit of {} samples; set data.tile",
                      new_width, new_height, new_bands, with_commas(max_raster_values));
  }
  *this = {static_cast<int>(new_width), static_cast<int>(new_height), static_cast<int>(new_bands),
           std::move(values), std::move(new_depth)};
  values.resize(new_width * new_height * new_bands);
}

void Raster::assign(const Image& picture) {
  reshape(picture.width, picture.height, 3, "uint8");
  std::ranges::copy(picture.pixels, values.begin());
}

void Raster::scale_all(const Scale& scale) {
  if (scale.factor != 1 || scale.offset != 0) scales.assign(bands, scale);
}

void Raster::interpret(const Reading& reading) {
  take_true_values(*this, reading);
  if (!reading.windows.empty()) split_into_windows(*this, reading.windows);
  if (reading.has_z_scores) convert_to_z_scores(*this);
}

uint64_t FilePart::read_into(uint64_t at, std::span<char> into) const {
  return at < size ? read_file(offset + at, into.first(std::min(into.size(), size - at))) : 0;
}

std::string FilePart::read(uint64_t at, uint64_t count, std::string buffer) const {
  buffer.resize(std::min(count, size));
  buffer.resize(read_into(at, buffer));
  return buffer;
}

void decode_raster(std::string_view bytes, const Decoding& decoding, Raster& out, Palette palette) {
  if (const Format* format = format_of_content(bytes); format && format->decode_raster) {
    if (const auto orientation = format->decode_raster({bytes, decoding, {}, palette}, out)) {
      make_upright(out, *orientation);
      return;
    }
  }
  out.assign(decode(bytes, {}, {.scales_each_image = true, .alpha = Decoding::Alpha::drop}));
}

bool may_be_deep(std::string_view bytes) {
  const Format* format = format_of_content(bytes);
  return format && format->may_be_deep && format->may_be_deep(bytes);
}

void require_bands(const Raster& raster, const Reading& reading) {
  const std::vector<int64_t> chosen = reading.chosen();
  if (chosen.empty()) return;
  if (raster.has_more_pages && reading.decoding.extra_bands == Decoding::ExtraBands::refuse) {
    throw BrokenImage(
        "it has further pages, which are bands only if all have one sample and one size; save a "
        "page to a file, or leave them out with --extra-bands drop or data.extra_bands=drop");
  }
  const int64_t least = std::ranges::max(chosen) + 1;
  const bool is_exact = reading.bands || reading.channels.word == "all";
  if (is_exact ? raster.bands == reading.bands.value_or(least) : raster.bands >= least) return;
  throw BrokenImage("it has {}, where {}{} are expected", count_of(raster.bands, "band"),
                    is_exact ? "" : "at least ", reading.bands.value_or(least));
}

void standardise(const Raster& raster, const Reading& reading, Image& out) {
  require_bands(raster, reading);
  const std::vector<int64_t> chosen = reading.chosen();
  require_known_units(raster, reading, chosen);
  const int64_t count = std::ssize(chosen);
  const int64_t row = raster.width * count;
  out.width = raster.width;
  out.height = raster.height;
  out.pixels.clear();
  out.levels.resize(row * raster.height);
  // Spread along a row, so that the loop over it has one index.
  std::vector<float> means(row);
  std::vector<float> factors(row);
  for (int64_t i = 0; i < row; ++i) {
    means[i] = static_cast<float>(reading.mean.at(i % count));
    factors[i] = static_cast<float>(1 / reading.stddev.at(i % count));
  }
  for (int64_t y = 0; y < raster.height; ++y) {
    const float* from = &raster.values[y * raster.width * raster.bands];
    float* to = &out.levels[y * row];
    if (reading.channels.word != "all") {
      for (int64_t i = 0; i < row; ++i) to[i] = from[i / count * raster.bands + chosen[i % count]];
      from = to;
    }
#pragma omp simd
    for (int64_t i = 0; i < row; ++i) {
      const float level = (from[i] - means[i]) * factors[i];
      to[i] = std::isnan(level) ? 0 : level;
    }
  }
}

Image false_colour(Image image, const Reading& reading) {
  if (image.levels.empty()) return image;
  const int64_t channels = image.channels();
  const std::array<int, 3> shown = reading.shown();
  Image picture;
  picture.reshape(image.width, image.height);
  for (int64_t i = 0; i < std::ssize(picture.pixels); ++i) {
    const double level = image.levels[i / 3 * channels + shown.at(i % 3)];
    picture.pixels[i] = std::lrint(255 * std::clamp(0.5 + level / Reading::shown_range, 0.0, 1.0));
  }
  return picture;
}

}  // namespace swav::image
