#include "image/format.h"

#include <array>

#include "base/text.h"
#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

bool is_heic(std::string_view start) { return has_brand(start, {"heic", "heix", "mif1", "msf1"}); }
bool is_cr3(std::string_view start) { return has_brand(start, {"crx "}); }
bool is_psd(std::string_view start) { return start.starts_with("8BPS"); }
bool is_exr(std::string_view start) { return start.starts_with("v/1\x01"); }

bool is_jxl(std::string_view start) {
  return start.starts_with("\xff\x0a") || after(start, 4).starts_with("JXL ");
}

bool is_jp2(std::string_view start) {
  return start.starts_with("\xff\x4f\xff\x51") || after(start, 4).starts_with("jP  ");
}

// The formats that cannot be read. The others are in codecs/.
constexpr Format heic{"HEIC", " heic heif hif ", is_heic};
constexpr Format raw{"camera raw", " dng cr2 cr3 crw nef nrw arw orf raf rw2 pef srw ", is_cr3};
constexpr Format jpeg_xl{"JPEG XL", " jxl ", is_jxl};
constexpr Format jpeg_2000{"JPEG 2000", " jp2 j2k jpf jpx ", is_jp2};
constexpr Format photoshop{"Photoshop", " psd psb ", is_psd};
constexpr Format openexr{"OpenEXR", " exr ", is_exr};
constexpr Format svg{"SVG", " svg "};
constexpr Format targa{"Targa", " tga "};
constexpr Format float_map{"PAM, PFM or Radiance", " pam pfm hdr "};
constexpr Format icon{"Windows icon", " ico "};

// The first signature that matches decides, so AVIF comes before HEIC, whose brands it has too, and
// DICOM before TIFF, whose header may be its preamble.
constexpr std::array formats = {
    &dicom_format, &jpeg_format, &png_format,  &tiff_format, &webp_format,  &bmp_format,
    &pnm_format,   &gif_format,  &avif_format, &npy_format,  &nifti_format, &slice_format,
    &heic,         &raw,         &jpeg_xl,     &jpeg_2000,   &photoshop,    &openexr,
    &svg,          &targa,       &float_map,   &icon};

bool is_gzipped_nifti(std::string_view name) {
  constexpr std::string_view ending = ".nii.gz";
  return name.size() > ending.size() &&
         lowercase(name.substr(name.size() - ending.size())) == ending;
}

// " ext ", ready to be looked for in a list of extensions.
std::string extension_key(std::string_view name) {
  if (is_gzipped_nifti(name)) return " nii ";
  const size_t dot = name.find_last_of("./ ");
  if (dot == std::string_view::npos || name[dot] != '.') return "none";
  return ' ' + lowercase(name.substr(dot + 1)) + ' ';
}

const Format* find_by_extension(std::string_view name, bool is_array) {
  const std::string key = extension_key(name);
  for (const Format* format : formats) {
    if (format->is_array() == is_array && format->extensions.find(key) != std::string_view::npos)
      return format;
  }
  return nullptr;
}

}  // namespace

std::span<const Format* const> all_formats() { return formats; }

const Format* format_of_content(std::string_view start) {
  for (const Format* format : formats) {
    if (format->matches && format->matches(start)) return format;
  }
  return nullptr;
}

const Format* format_of_name(std::string_view name) { return find_by_extension(name, false); }
bool has_array_name(std::string_view name) { return find_by_extension(name, true) != nullptr; }

fs::path without_extension(fs::path name) {
  if (is_gzipped_nifti(name.native())) name.replace_extension();
  if (name.extension().native().find_first_not_of(".0123456789") != std::string::npos)
    name.replace_extension();
  return name;
}

bool has_extension(std::string_view name, std::string_view extensions) {
  return extensions.find(extension_key(name)) != std::string_view::npos;
}

}  // namespace swav::image
