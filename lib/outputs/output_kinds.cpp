// How the program's own files begin.

#include <algorithm>
#include <fstream>

#include "base/text.h"
#include "checkpoint/format.h"
#include "dataset/tables/csv.h"
#include "formats/safetensors.h"
#include "image/decode.h"
#include "image/drawing.h"
#include "outputs/outputs.h"
#include "weights/metadata.h"

namespace swav::commands {
namespace {

std::string start_of(const fs::path& file, size_t count) {
  std::string start(count, '\0');
  start.resize(
      std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  return start;
}

bool has_own_columns(std::string_view start, std::string_view header) {
  constexpr auto titles = std::to_array<std::string_view>(
      {"path", "cluster", "score", "class", "probability", "group", "match", "mask", "objects"});
  const std::string_view line = start.substr(0, start.find('\n'));
  return line == header ||
         (line.starts_with("path") &&
          std::ranges::all_of(dataset::split_words(line, ","), [&](const std::string& title) {
            return std::ranges::count(titles, title) > 0;
          }));
}

bool is_exported(const fs::path& file) try {
  const formats::SafetensorsFile opened(file);
  return weights::keys::version.in(opened.header().metadata) &&
         !checkpoint::is_checkpoint(opened.header());
} catch (const InputError&) {
  return false;
}

bool has_palette(std::string_view start, std::array<uint8_t, 3> (*colour_of)(int)) {
  std::string palette = "PLTE";
  for (int number = 0; number < 256; ++number) {
    for (const uint8_t level : colour_of(number)) palette += static_cast<char>(level);
  }
  return start.find(palette) != std::string_view::npos;
}

// It has a white margin.
bool is_preview(const fs::path& file) try {
  const image::Image sheet = image::decode(read_file(file, 256 << 20));
  return std::all_of(sheet.pixels.begin(), sheet.pixels.begin() + int64_t{3} * sheet.width,
                     [](uint8_t level) { return level > 200; });
} catch (const Error&) {
  return false;
}

}  // namespace

bool looks_like_output(const fs::path& folder, const fs::path& name, std::string_view header) {
  const fs::path file = folder / name;
  const std::string kind = name.has_parent_path() ? name.begin()->string() : "";
  if (fs::is_symlink(file)) {
    const std::string own = name.filename();
    return kind == "groups" && own.find_first_not_of("0123456789") == own.find('-');
  }
  const std::string start = start_of(file, header.size() + 4096);
  const auto has = [&](std::string_view part) { return start.find(part) != std::string::npos; };
  const std::string extension = lowercase(name.extension().native());
  if (kind == "overlays") return start.starts_with("\xff\xd8");
  if (kind == "truth") return false;  // Nothing tells them from a user's own photos.
  if (kind == "heatmaps") return has_palette(start, image::heat_colour);
  if (kind == "masks")
    return extension == ".png" ? has_palette(start, image::class_colour) : has("swav-train");
  if (extension == ".csv") return has_own_columns(start, header);
  if (extension == ".html") return has("default-src 'none'; img-src data:;");
  if (extension == ".npy") return fs::exists(folder / "images.csv");
  if (extension == ".png" || extension == ".jpg") return is_preview(file);
  if (name == "detections.json") return start == "[\n]\n" || has(R"(,"category":)");
  if (name == "config.json") return is_exported(folder / "model.safetensors");
  if (name == "README.md") return has("tags: [timm, swav-train]");
  if (extension == ".onnx") return start.find("swav-train") < 16;
  if (extension == ".pth" || extension == ".pt") return start.find("archive/data.pkl") == 30;
  return is_exported(file);
}

}  // namespace swav::commands
