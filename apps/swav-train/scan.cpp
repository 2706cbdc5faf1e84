#include <algorithm>
#include <iterator>

#include <nlohmann/json.hpp>

#include "apps/swav-train/commands.h"
#include "base/counter.h"
#include "base/json.h"
#include "base/text.h"
#include "dataset/survey.h"
#include "launch/cpus.h"

namespace swav::app {
namespace {

struct ScanArguments {
  std::string images;
  bool json = false;
  int tile = 0;
};

// Quoted and escaped if it could garble a terminal or pass for several lines.
std::string printable(const std::string& text) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 127; };
  return std::ranges::any_of(text, is_control) ? fmt::format("{:?}", text) : text;
}

std::vector<std::string> notes_of(const dataset::ImageSet& images, const dataset::Survey& found) {
  std::vector<std::string> notes = images.notes();
  std::ranges::move(found.notes(), std::back_inserter(notes));
  return notes;
}

void print_text(const dataset::ImageSet& images, const dataset::Survey& found) {
  fmt::print("{}, {:.1f} MB: {} readable, {} broken\n", count_of(images.size(), "image"),
             static_cast<double>(found.bytes) / 1e6, with_commas(found.readable),
             with_commas(std::ssize(found.broken)));
  for (const auto& [format, count] : found.formats) {
    fmt::print("{:<7} {}\n", format, with_commas(count));
  }
  const auto print_lengths = [](std::string_view side, const dataset::Lengths& lengths) {
    if (lengths.counts.empty()) return;
    fmt::print("{:<7} {} to {} pixels, median {}\n", side, lengths.quantile(0), lengths.quantile(1),
               lengths.quantile(0.5));
  };
  print_lengths("width", found.widths);
  print_lengths("height", found.heights);
  for (const auto& [depth, count] : found.depths)
    fmt::print("depth   {} in {}\n", depth, count_of(count, "image"));
  for (const auto& [bands, count] : found.bands) {
    fmt::print("bands   {} in {}\n", bands, count_of(count, "image"));
    if (!found.ranges.contains(bands)) continue;
    for (int band = 0; const dataset::BandRange& range : found.ranges.at(bands)) {
      fmt::print("  {:<5} {}\n", band++,
                 range.count == 0
                     ? "no data"
                     : fmt::format("{:g} to {:g}, mean {:.5g}, std {:.5g}", range.least, range.most,
                                   range.mean, range.stddev()));
    }
  }
  for (const std::string& note : notes_of(images, found)) fmt::print("{}\n", printable(note));
  for (const auto& [image, reason] : found.broken) {
    fmt::print("broken  {}: {}\n", printable(images.name(image)), printable(reason));
  }
}

Json bands_as_json(const dataset::Survey& found) {
  Json kinds = Json::array();
  for (const auto& [bands, count] : found.bands) {
    Json& kind = kinds.emplace_back(Json{{"bands", bands}, {"images", count}});
    if (!found.ranges.contains(bands)) continue;
    for (const dataset::BandRange& range : found.ranges.at(bands))
      kind["ranges"].push_back({{"min", range.least},
                                {"max", range.most},
                                {"mean", range.mean},
                                {"std", range.stddev()}});
  }
  return kinds;
}

void print_json(const dataset::ImageSet& images, const dataset::Survey& found) {
  const auto range = [](const dataset::Lengths& lengths) {
    return Json{{"min", lengths.quantile(0)},
                {"median", lengths.quantile(0.5)},
                {"max", lengths.quantile(1)}};
  };
  Json broken = Json::array();
  for (const auto& [image, reason] : found.broken) {
    broken.push_back({{"path", images.name(image)}, {"reason", reason}});
  }
  const Json result = {{"images", images.size()},
                       {"readable", found.readable},
                       {"bytes", found.bytes},
                       {"formats", found.formats},
                       {"width", range(found.widths)},
                       {"height", range(found.heights)},
                       {"depths", found.depths},
                       {"bands", bands_as_json(found)},
                       {"notes", notes_of(images, found)},
                       {"broken", broken}};
  fmt::print("{}\n", json_text(result));
}

void scan(const ScanArguments& arguments) {
  const auto images =
      dataset::ImageSet::open(arguments.images).read_as(dataset::lenient_reading(arguments.tile));
  const dataset::Survey found =
      survey(images, launch::usable_cpus(), Counter("scanning", images.size()).listener());
  (arguments.json ? print_json : print_text)(images, found);
}

}  // namespace

void add_scan(CLI::App& app) {
  auto [command, arguments] = add_command<ScanArguments>(
      app, "scan", "Decode every image; report sizes, formats, bands and broken files", scan);
  add_images(command, arguments.images);
  command.add_flag("--json", arguments.json, "Print the result as JSON");
  command.add_option("--tile", arguments.tile, "Read large scenes as tiles, as data.tile does")
      ->check(CLI::Range(8, 8192))
      ->type_name("PIXELS");
}

}  // namespace swav::app
