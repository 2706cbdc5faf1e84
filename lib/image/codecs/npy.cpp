// NumPy's arrays, as [height, width], [height, width, bands] or [bands, height, width].

#include <algorithm>
#include <charconv>

#include <fmt/ranges.h>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

// What follows a key of the header, which is a Python dict.
std::string_view value_in(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  const size_t colon = header.find(':', at);
  if (at == std::string_view::npos || colon == std::string_view::npos)
    throw BrokenImage("damaged NumPy file: it has no {}", key);
  return after(header, header.find_first_not_of(" '\"(", colon + 1));
}

std::vector<int64_t> shape_in(std::string_view header) {
  std::string_view text = value_in(header, "shape");
  std::vector<int64_t> shape;
  for (int64_t extent = 0; shape.size() < 8;) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), extent);
    if (error != std::errc()) break;
    if (extent < 1 || extent > max_image_side)
      throw BrokenImage("the array has a side of {}", extent);
    shape.push_back(extent);
    text = after(text, text.find_first_not_of("L, ", end - text.begin()));
  }
  if (shape.size() < 2 || shape.size() > 3)
    throw BrokenImage("an array of shape ({}) is not an image; save one with 2 or 3 axes to a file",
                      fmt::join(shape, ", "));
  return shape;
}

SampleType type_of(std::string_view descriptor) {
  const size_t kind =
      descriptor.size() > 3 ? std::string_view("uifb").find(descriptor[1]) : std::string_view::npos;
  if (kind == std::string_view::npos ||
      std::string_view("1248").find(descriptor[2]) == std::string_view::npos ||
      descriptor[3] == '6')
    throw BrokenImage("the array does not hold plain numbers; save it as integers or floats");
  return {static_cast<SampleKind>(kind % 3), 8 * (descriptor[2] - '0')};
}

// The odd one out of a square image's axes, or else the shorter.
bool has_bands_first(const std::vector<int64_t>& shape) {
  if (shape[0] > max_bands || shape[0] == shape[1]) return false;
  return shape[1] == shape[2] || shape[0] < shape[2];
}

std::optional<int> decode_npy(const Request& in, Raster& out) {
  const int length_bytes = number_at(in.bytes, 6, 1) == 1 ? 2 : 4;
  const std::string_view rest = after(in.bytes, 8 + length_bytes);
  const std::string_view header =
      rest.substr(0, number_at(in.bytes, 8, length_bytes, std::endian::little));
  std::string_view data = after(rest, header.size());
  const std::string_view descriptor = value_in(header, "descr");
  const SampleType type = type_of(descriptor);
  std::vector<int64_t> shape = shape_in(header);
  const bool is_planar = shape.size() == 3 && has_bands_first(shape);
  shape.resize(3, 1);
  std::vector<int64_t> steps = {shape[1] * shape[2], shape[2], 1};
  if (value_in(header, "fortran_order").starts_with("True"))
    steps = {1, shape[0], shape[0] * shape[1]};
  if (is_planar) {
    std::ranges::rotate(shape, shape.begin() + 1);
    std::ranges::rotate(steps, steps.begin() + 1);
  }
  const int64_t size = type.bits / 8;
  if (std::ssize(data) / size < shape[0] * shape[1] * shape[2])
    throw BrokenImage("damaged NumPy file: the data ends before the array does");
  out.reshape(shape[1], shape[0], shape[2], type.name());
  std::string swapped;
  if (descriptor[0] == '>') {
    swapped = data.substr(0, out.values.size() * size);
    for (auto at = swapped.begin(); at != swapped.end(); at += size) std::reverse(at, at + size);
    data = swapped;
  }
  for (int64_t y = 0; y < out.height; ++y) {
    for (int64_t band = 0; band < out.bands; ++band) {
      type.convert({reinterpret_cast<const uint8_t*>(data.data()), y * steps[0] + band * steps[2],
                    steps[1], &out.values[y * out.width * out.bands + band], out.bands, out.width});
    }
  }
  return 1;
}

bool is_npy(std::string_view start) { return start.starts_with("\x93NUMPY"); }

}  // namespace

constexpr Format npy_format{.name = "NumPy",
                            .extensions = " npy ",
                            .matches = is_npy,
                            .decode_raster = decode_npy,
                            .may_be_deep = [](std::string_view) { return true; }};

}  // namespace swav::image
