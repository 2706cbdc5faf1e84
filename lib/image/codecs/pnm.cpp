#include <algorithm>
#include <cctype>
#include <charconv>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

[[noreturn]] void fail_pnm() {
  throw BrokenImage("damaged PNM: a number is missing or out of range");
}

int take_number(std::string_view& rest, size_t max_digits = 9) {
  const auto skip_to = [&](size_t place) { rest = after(rest, place); };
  for (skip_to(rest.find_first_not_of(" \t\r\n\v\f")); rest.starts_with('#');) {
    skip_to(rest.find_first_of("\r\n"));
    skip_to(rest.find_first_not_of(" \t\r\n\v\f"));
  }
  int value = -1;
  const std::string_view digits = rest.substr(0, max_digits);
  skip_to(std::from_chars(digits.begin(), digits.end(), value).ptr - digits.begin());
  if (value < 0) fail_pnm();
  return value;
}

// Rows of `count` samples with 1, 8 or 16 bits each, most significant first.
std::vector<uint16_t> read_binary(std::string_view data, int64_t rows, int64_t count, int bits) {
  const int64_t stride = (count * bits + 7) / 8;
  if (std::ssize(data) < rows * stride) fail_pnm();
  std::vector<uint16_t> samples(rows * count);
  for (int64_t y = 0; y < rows; ++y) {
    const auto* row = reinterpret_cast<const uint8_t*>(data.data()) + y * stride;
    uint16_t* to = &samples[y * count];
    for (int64_t i = 0; bits == 1 && i < count; ++i) to[i] = row[i / 8] >> (7 - i % 8) & 1;
    for (int64_t i = 0; bits == 8 && i < count; ++i) to[i] = row[i];
    for (int64_t i = 0; bits == 16 && i < count; ++i) to[i] = row[2 * i] << 8 | row[2 * i + 1];
  }
  return samples;
}

struct Pnm {
  int width;
  int height;
  int64_t channels;
  int white;
  bool is_bitmap;
  std::vector<uint16_t> samples;
};

Pnm read_pnm(std::string_view bytes) {
  // P1, P2 and P3 are bits, grey and colour as text; P4, P5 and P6 are the same as bytes.
  const int kind = bytes[1] - '0';
  const bool is_bitmap = kind % 3 == 1;
  const int64_t channels = kind % 3 == 0 ? 3 : 1;
  bytes.remove_prefix(2);
  const int width = take_number(bytes);
  const int height = take_number(bytes);
  const int white = is_bitmap ? 1 : take_number(bytes);
  check_size(width, height);
  if (white == 0 || white > 65535 || bytes.empty()) fail_pnm();

  std::vector<uint16_t> samples;
  if (kind > 3) {
    const int deep_bits = white > 255 ? 16 : 8;
    samples = read_binary(bytes.substr(1), height, width * channels, is_bitmap ? 1 : deep_bits);
  }
  while (std::ssize(samples) < channels * width * height) {
    samples.push_back(std::min(take_number(bytes, is_bitmap ? 1 : 9), white));
  }
  return {width, height, channels, white, is_bitmap, std::move(samples)};
}

// Only for 16 bits, which a model that scales each image on its own was never given.
std::optional<int> decode_pnm_raster(const Request& in, Raster& out) {
  if (in.decoding.scales_each_image) return std::nullopt;
  const Pnm file = read_pnm(in.bytes);
  if (file.white <= 255) return std::nullopt;
  out.reshape(file.width, file.height, file.channels, "uint16");
  std::ranges::copy(file.samples, out.values.begin());
  return 1;
}

Extras decode_pnm(const Request& in, Decoded& out) {
  const auto [width, height, channels, white, is_bitmap, samples] = read_pnm(in.bytes);
  Extras extras;
  out.image.reshape(width, height);
  if (white == 65535) {
    extras.spread = to_8_bits(samples, in.decoding, out.image.pixels.data());
  } else {
    std::ranges::transform(samples, out.image.pixels.begin(), [&](int sample) {
      return is_bitmap ? 255 * (1 - sample) : (std::min(sample, white) * 255 + white / 2) / white;
    });
  }
  for (int64_t i = std::ssize(out.image.pixels) - 1; channels == 1 && i > 0; --i) {
    out.image.pixels[i] = out.image.pixels[i / 3];
  }
  return extras;
}

bool is_pnm(std::string_view start) {
  return start.size() > 2 && start[0] == 'P' && start[1] >= '1' && start[1] <= '6' &&
         std::isspace(static_cast<unsigned char>(start[2]));
}

bool mentions_65535(std::string_view start) {
  return start.substr(0, 256).find("65535") != std::string_view::npos;
}

}  // namespace

constexpr Format pnm_format{.name = "PNM",
                            .extensions = " pnm ppm pgm pbm ",
                            .matches = is_pnm,
                            .decode = decode_pnm,
                            .decode_raster = decode_pnm_raster,
                            .may_be_deep = mentions_65535};

}  // namespace swav::image
