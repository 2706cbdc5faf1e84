#include "image/format.h"

#include <cctype>
#include <string>

#include "base/text.h"

namespace swav::image {
namespace {

using namespace std::string_view_literals;

constexpr Format jfif{"JPEG", " jpg jpeg jpe jfif jif mpo ", true};
constexpr Format png{"PNG", " png apng ", true};
constexpr Format tiff{"TIFF", " tif tiff ", true};
constexpr Format webp{"WebP", " webp ", true};
constexpr Format bmp{"BMP", " bmp dib ", true};
constexpr Format pnm{"PNM", " pnm ppm pgm pbm ", true};
constexpr Format avif{"AVIF", " avif ", true};
constexpr Format gif{"GIF", " gif ", true};
constexpr Format numpy{"NumPy", " npy ", true};  // Its name alone makes no file an image.
constexpr Format heic{"HEIC", " heic heif hif ", false};
constexpr Format jpeg_xl{"JPEG XL", " jxl ", false};
constexpr Format jpeg_2000{"JPEG 2000", " jp2 j2k jpf jpx ", false};
constexpr Format raw{"camera raw", " dng cr2 cr3 crw nef nrw arw orf raf rw2 pef srw ", false};
constexpr Format photoshop{"Photoshop", " psd psb ", false};
constexpr Format openexr{"OpenEXR", " exr ", false};
constexpr Format dicom{"DICOM", " dcm ", false};
constexpr Format svg{"SVG", " svg ", false};
constexpr Format targa{"Targa", " tga ", false};
constexpr Format float_map{"PAM, PFM or Radiance", " pam pfm hdr ", false};
constexpr Format icon{"Windows icon", " ico ", false};

bool has_at(std::string_view bytes, size_t offset, std::string_view text) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(text);
}

// AVIF and HEIC share a container, whose first box lists the brands that the file conforms to.
const Format* format_of_brands(std::string_view start) {
  const std::string_view brands = start.substr(0, static_cast<unsigned char>(start[3]));
  const auto has = [&](std::string_view brand) { return brands.find(brand) != std::string::npos; };
  if (has("avif") || has("avis")) return &avif;
  if (has("heic") || has("heix") || has("mif1") || has("msf1")) return &heic;
  return has("crx ") ? &raw : nullptr;
}

// " ext ", ready to be looked for in a list of extensions.
std::string extension_key(std::string_view name) {
  const size_t dot = name.find_last_of("./ ");
  if (dot == std::string_view::npos || name[dot] != '.') return "none";
  return ' ' + lowercase(name.substr(dot + 1)) + ' ';
}

}  // namespace

const Format* format_of_content(std::string_view start) {
  if (start.starts_with("\xff\xd8\xff")) return &jfif;
  if (start.starts_with("\x89PNG")) return &png;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(magic)) return &tiff;
  }
  if (start.starts_with("RIFF") && has_at(start, 8, "WEBP")) return &webp;
  if (start.starts_with("BM") && has_at(start, 15, "\0\0\0"sv)) return &bmp;
  if (start.size() > 2 && start[0] == 'P' && start[1] >= '1' && start[1] <= '6' &&
      std::isspace(static_cast<unsigned char>(start[2]))) {
    return &pnm;
  }
  if (start.starts_with("GIF87a") || start.starts_with("GIF89a")) return &gif;
  if (has_at(start, 4, "ftyp")) return format_of_brands(start);
  if (start.starts_with("\xff\x0a") || has_at(start, 4, "JXL ")) return &jpeg_xl;
  if (start.starts_with("\xff\x4f\xff\x51") || has_at(start, 4, "jP  ")) return &jpeg_2000;
  if (start.starts_with("\x93NUMPY")) return &numpy;
  if (start.starts_with("8BPS")) return &photoshop;
  return start.starts_with("v/1\x01") ? &openexr : nullptr;
}

const Format* format_of_name(std::string_view name) {
  const std::string key = extension_key(name);
  for (const Format* format :
       {&jfif, &png, &tiff, &webp, &bmp, &pnm, &avif, &gif, &heic, &jpeg_xl, &jpeg_2000, &raw,
        &photoshop, &openexr, &dicom, &svg, &targa, &float_map, &icon}) {
    if (format->extensions.find(key) != std::string_view::npos) return format;
  }
  return nullptr;
}

bool has_extension(std::string_view name, std::string_view extensions) {
  return extensions.find(extension_key(name)) != std::string_view::npos;
}

}  // namespace swav::image
