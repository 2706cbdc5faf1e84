#include "image/volume.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

constexpr std::string_view slice_signature = "\x89slice1\n";

// Before the samples, in the machine's byte order.
struct SliceHeader {
  int32_t width;
  int32_t height;
  int32_t bands;
  float no_data;  // NaN for none
  Scale scale;
  std::array<char, 8> depth;
};

// The smallest type that holds all of a depth's values.
SampleType stored_type(std::string_view depth) {
  if (depth == "uint8") return {SampleKind::unsigned_integer, 8};
  if (depth == "uint16") return {SampleKind::unsigned_integer, 16};
  return depth == "int16" ? SampleType{SampleKind::signed_integer, 16}
                          : SampleType{SampleKind::floating, 32};
}

template <typename T>
void append_as(std::string& bytes, std::span<const float> values) {
  const std::vector<T> stored(values.begin(), values.end());
  bytes.append(reinterpret_cast<const char*>(stored.data()), stored.size() * sizeof(T));
}

std::optional<int> read_slice(const Request& in, Raster& out) {
  SliceHeader header{};
  const std::string_view samples = after(in.bytes, slice_signature.size() + sizeof(header));
  if (samples.empty()) throw BrokenImage("the slice is cut short");
  std::memcpy(&header, &in.bytes[slice_signature.size()], sizeof(header));
  const std::string depth(header.depth.begin(), std::ranges::find(header.depth, '\0'));
  const SampleType type = stored_type(depth);
  if (1.0 * header.width * header.height * header.bands * type.bits != 8.0 * samples.size())
    throw BrokenImage("the slice is cut short");
  out.reshape(header.width, header.height, header.bands, depth);
  type.convert({reinterpret_cast<const uint8_t*>(samples.data()), 0, 1, out.values.data(), 1,
                std::ssize(out.values)});
  if (!std::isnan(header.no_data)) out.no_data = header.no_data;
  out.scale_all(header.scale);
  return 1;
}

}  // namespace

constexpr Format slice_format{
    .name = "slice of a volume",
    .extensions = " swav-slice ",
    .matches = [](std::string_view start) { return start.starts_with(slice_signature); },
    .decode = decode_through_raster,
    .decode_raster = read_slice,
    .may_be_deep = [](std::string_view) { return true; }};

bool Volume::has_same_grid(const Volume& other) const {
  const auto are_near = [&](double a, double b) { return std::abs(a - b) <= spacing / 2; };
  return slices == other.slices && std::ranges::equal(corners, other.corners, are_near);
}

std::optional<Volume> describe_volume(const FilePart& file) {
  const Format* format = format_of_content(file.read(0, signature_bytes));
  if (!format || !format->describe) return std::nullopt;
  return format->describe(file);
}

void decode_slices(std::string_view bytes, const UseSlice& use) {
  const Format* format = format_of_content(bytes);
  if (!format || !format->decode_slices) throw BrokenImage("it is neither DICOM nor NIfTI");
  Raster slice;
  format->decode_slices(bytes, slice, use);
}

std::string encode_slice(const Raster& slice) {
  SliceHeader header{slice.width, slice.height, slice.bands, slice.no_data.value_or(NAN),
                     slice.scales.empty() ? Scale() : slice.scales.front()};
  slice.depth.copy(header.depth.data(), header.depth.size());
  std::string bytes(slice_signature);
  bytes.append(reinterpret_cast<const char*>(&header), sizeof(header));
  auto* append = append_as<float>;
  if (slice.depth == "uint8") append = append_as<uint8_t>;
  if (slice.depth == "uint16") append = append_as<uint16_t>;
  if (slice.depth == "int16") append = append_as<int16_t>;
  append(bytes, slice.values);
  return bytes;
}

std::optional<int> decode_only_slice(const Request& in, Raster& out) {
  int slices = 0;
  format_of_content(in.bytes)->decode_slices(in.bytes, out, [&](const Raster& /*slice*/) {
    if (++slices > 1)
      throw BrokenImage("it is a volume, where one image is needed; save a slice to a file");
  });
  return 1;
}

Extras decode_through_raster(const Request& in, Decoded& out) {
  thread_local Raster raster;
  format_of_content(in.bytes)->decode_raster(in, raster);
  const int kept = raster.bands == 3 ? 3 : 1;
  const size_t pixels = raster.values.size() / raster.bands;
  for (size_t i = 0; kept != raster.bands && i < pixels; ++i)
    raster.values[i] = raster.values[i * raster.bands];
  const std::span values = std::span(raster.values).first(pixels * kept);
  const std::span<const Scale> scales =
      std::span(raster.scales).first(in.decoding.applies_scale && !raster.scales.empty() ? 1 : 0);

  Extras extras{.omitted = {.bands = raster.bands - kept}};
  out.image.reshape(raster.width, raster.height);
  std::vector<uint8_t>& bytes = out.image.pixels;
  uint8_t* levels = &bytes[bytes.size() - values.size()];
  if (raster.depth == "uint8" && scales.empty()) {
    std::ranges::copy(values, levels);
  } else {
    extras.spread = to_8_bits(values, in.decoding, levels, raster.no_data, scales);
  }
  // The grey levels lie in the last third, and are never overtaken.
  for (size_t i = 0; kept == 1 && i < pixels; ++i) {
    const uint8_t level = levels[i];
    std::fill_n(&bytes[3 * i], 3, level);
  }
  return extras;
}

}  // namespace swav::image
