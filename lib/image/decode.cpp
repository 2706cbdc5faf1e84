#include "image/decode.h"

#include <algorithm>

#include "base/text.h"
#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

const Format& readable_format(std::string_view bytes) {
  if (bytes.empty()) throw BrokenImage("the file is empty");
  const Format* format = format_of_content(bytes);
  if (!format) {
    if (bytes.starts_with("version https://git-lfs")) {
      throw BrokenImage("a Git LFS pointer; fetch the image with `git lfs pull`");
    }
    if (trim(bytes).starts_with('<')) throw BrokenImage("a web page or other markup, not an image");
    throw BrokenImage("not an image in a known format");
  }
  if (!format->is_readable())
    throw BrokenImage("{} cannot be read; convert it to JPEG or PNG", format->name);
  if (format->is_array())
    throw BrokenImage("an array has bands, not colours; set data.channels: all");
  return *format;
}

void refuse_omitted(const Omitted& omitted) {
  if (omitted.bands == 0 && !omitted.has_more_pages) return;
  throw BrokenImage(
      "it has {} that an RGB model would not see; train with data.channels=all to use them, or "
      "leave them out with --extra-bands drop or data.extra_bands=drop",
      omitted.bands > 0 ? count_of(omitted.bands, "further band") : "further pages");
}

}  // namespace

int Detail::reduction(int width, int height) const {
  int factor = 8;
  while (factor > 1 && (std::min(width, height) < short_side * factor ||
                        static_cast<double>(width) * height < area * factor * factor)) {
    factor /= 2;
  }
  return factor;
}

void check_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1) throw BrokenImage("its header gives no size");
  if (std::max(width, height) > max_image_side || width * height > max_image_pixels) {
    throw BrokenImage(
        "{} x {} pixels is over the limit of {} in all or {} a side; cut it up, or for a TIFF set "
        "data.tile",
        width, height, with_commas(max_image_pixels), with_commas(max_image_side));
  }
}

void decode(std::string_view bytes, const Detail& need, Decoded& out, const Decoding& decoding) {
  out.is_reducible = false;
  finish(readable_format(bytes).decode({bytes, decoding, need}, out), decoding, out);
}

void finish(const Extras& extras, const Decoding& decoding, Decoded& out) {
  if (decoding.extra_bands == Decoding::ExtraBands::refuse) refuse_omitted(extras.omitted);
  out.spread = extras.spread;
  out.orientation = extras.orientation;
  if (!out.is_reducible) {
    out.full_width = out.image.width;
    out.full_height = out.image.height;
    out.reduction = 1;
  }
  out.omitted = extras.omitted;
  if (!extras.alpha.empty()) out.omitted.alpha = apply_alpha(out.image, extras, decoding.alpha);
  make_upright(out.image, extras.orientation);
  if (extras.orientation >= 5) std::swap(out.full_width, out.full_height);
}

Image decode(std::string_view bytes, const Detail& need, const Decoding& decoding) {
  Decoded decoded;
  decode(bytes, need, decoded, decoding);
  return std::move(decoded.image);
}

std::array<double, 2> upright_point(std::array<double, 2> point, double width, double height,
                                    int orientation) {
  auto& [x, y] = point;
  if (orientation < 1 || orientation > 8) return point;
  if (orientation >= 5) {
    std::swap(x, y);
    std::swap(width, height);
  }
  const int flips = (orientation - 1) % 4;
  if (flips == 1 || flips == 2) x = width - x;
  if (flips >= 2) y = height - y;
  return point;
}

}  // namespace swav::image
