// AVIF's container: the boxes of ISO/IEC 14496-12 and the items of 23008-12.

#include <algorithm>
#include <array>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

// Calls visit(type, content) for each box.
void for_each_box(std::string_view bytes, auto visit) {
  while (true) {
    uint64_t size = number_at(bytes, 0, 4);
    const uint64_t lead = size == 1 ? 16 : 8;
    if (size <= 1) size = size == 1 ? number_at(bytes, 8, 8) : bytes.size();
    if (size < lead || size > bytes.size()) return;
    visit(bytes.substr(4, 4), bytes.substr(lead, size - lead));
    bytes.remove_prefix(size);
  }
}

std::string_view find_box(std::string_view bytes, std::string_view type) {
  std::string_view found = bytes.substr(0, 0);
  for_each_box(bytes, [&](std::string_view each, std::string_view content) {
    if (each == type) found = content;
  });
  return found;
}

std::string_view find_in_meta(std::string_view file, std::string_view type) {
  return find_box(after(find_box(file, "meta"), 4), type);
}

// Says which item is the alpha plane.
std::string_view alpha_reference(std::string_view file) {
  return find_box(after(find_in_meta(file, "iref"), 4), "auxl");
}

uint64_t number_in(std::string_view field) {
  return number_at(field, 0, static_cast<int>(field.size()));
}

// Calls visit(field, data) for each piece of an item that `field` places by its offset in the file.
void for_each_extent(std::string_view file, auto visit) {
  std::string_view rest = find_in_meta(file, "iloc");
  const auto take = [&](uint64_t size) {
    const std::string_view field = rest.substr(0, size);
    rest.remove_prefix(field.size());
    return field;
  };
  const uint64_t version = number_in(take(4)) >> 24;
  const uint64_t sizes = number_in(take(2));  // of an offset, a length, a base and an index
  const uint64_t id_size = version < 2 ? 2 : 4;
  take(id_size);
  while (!rest.empty()) {
    take(id_size);
    const bool is_in_file = version == 0 || number_in(take(2)) % 16 == 0;
    take(2);
    const std::string_view base = take(sizes >> 4 & 15);
    for (uint64_t count = number_in(take(2)); count > 0; --count) {
      take(version == 0 ? 0 : sizes & 15);
      const std::string_view offset = take(sizes >> 12);
      const uint64_t length = number_in(take(sizes >> 8 & 15));
      const std::string_view data = after(file, number_in(base) + number_in(offset));
      if (is_in_file) visit(offset.empty() ? base : offset, data.substr(0, length));
      if (offset.empty()) break;
    }
  }
}

// The boxes outrank EXIF, and an orientation in EXIF outranks XMP's.
int metadata_orientation(std::string_view file) {
  std::string_view exif;
  std::string_view xmp;
  for_each_extent(file, [&](std::string_view /*field*/, std::string_view data) {
    const std::string_view block = after(data, 4 + number_at(data, 0, 4));
    if (block.starts_with("II*") || block.starts_with("MM")) exif = block;
    if (data.starts_with('<')) xmp = data;
  });
  return orientation_of(exif, "") == 1 ? orientation_of(exif, xmp) : 1;
}

// OpenCV knows an AVIF by parsing its first 500 bytes, and gives up where they point further,
// unless they end inside a box. So the first box grows past them. It also refuses grey with alpha.
std::string avif_plane(std::string_view bytes, Plane plane) {
  constexpr uint64_t growth = 512;
  std::string file(bytes);
  const auto set = [&](std::string_view field, uint64_t value) {
    const size_t start = field.data() - bytes.data();
    for (size_t i = field.size(); i-- > 0; value >>= 8) file[start + i] = static_cast<char>(value);
  };
  for_each_extent(bytes, [&](std::string_view field, std::string_view /*data*/) {
    set(field, number_in(field) + growth);
  });
  if (const std::string_view reference = alpha_reference(bytes); !reference.empty()) {
    file.replace(reference.data() - bytes.data() - 4, 4, "free");
    const std::string_view primary = after(find_in_meta(bytes, "pitm"), 4);
    if (plane == Plane::alpha) set(primary, number_in(reference.substr(0, primary.size())));
  }

  const size_t old_size = std::min(number_at(bytes, 0, 4), bytes.size());
  set(bytes.substr(0, 4), old_size + growth);
  std::string brands = file.substr(0, 4) + "ftyp";
  while (brands.size() < old_size + growth) brands += "avif";
  return file.replace(0, old_size, brands);
}

// The properties of all items count together: the picture is the largest, and its tiles and alpha
// plane rotate with it.
Header avif_header(std::string_view bytes) {
  Header header{.noise = 8,
                .may_have_alpha = !alpha_reference(bytes).empty(),
                .has_more_frames = !find_box(bytes, "moov").empty(),
                .extract_plane = avif_plane};
  uint64_t rotations = 0;
  uint64_t mirror = 0;
  for_each_box(find_box(find_in_meta(bytes, "iprp"), "ipco"), [&](auto type, auto content) {
    if (type == "ispe") {
      header.width = std::max<int64_t>(header.width, number_at(content, 4, 4));
      header.height = std::max<int64_t>(header.height, number_at(content, 8, 4));
    }
    if (type == "irot") rotations = number_at(content, 0, 1) % 4;
    if (type == "imir") mirror = 1 + number_at(content, 0, 1) % 2;
  });
  // By rotations of 90 degrees anticlockwise, then no mirror, top to bottom, or left to right.
  constexpr std::array<std::array<int, 3>, 4> orientations = {
      {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  header.orientation =
      rotations + mirror > 0 ? orientations[rotations][mirror] : metadata_orientation(bytes);
  return header;
}

bool is_avif(std::string_view start) { return has_brand(start, {"avif", "avis"}); }

}  // namespace

bool has_brand(std::string_view start, std::initializer_list<std::string_view> brands) {
  const std::string_view box = start.substr(0, number_at(start, 3, 1));
  return after(start, 4).starts_with("ftyp") &&
         std::ranges::any_of(brands, [&](std::string_view brand) {
           return box.find(brand) != std::string_view::npos;
         });
}

constexpr Format avif_format{.name = "AVIF",
                             .extensions = " avif ",
                             .matches = is_avif,
                             .read_header = avif_header,
                             .decode = decode_with_opencv};

}  // namespace swav::image
