#include <algorithm>
#include <iterator>
#include <memory>

#include <nlohmann/json.hpp>

#include "apps/swav-train/commands.h"
#include "base/counter.h"
#include "base/text.h"
#include "dataset/survey.h"
#include "launch/cpus.h"

namespace swav::app {
namespace {

using Json = nlohmann::ordered_json;

struct ScanArguments {
  std::string images;
  bool json = false;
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
  for (const std::string& note : notes_of(images, found)) fmt::print("{}\n", printable(note));
  for (const auto& [image, reason] : found.broken) {
    fmt::print("broken  {}: {}\n", printable(images.name(image)), printable(reason));
  }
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
                       {"notes", notes_of(images, found)},
                       {"broken", broken}};
  fmt::print("{}\n", result.dump(-1, ' ', false, Json::error_handler_t::replace));
}

void scan(const ScanArguments& arguments) {
  const auto images = dataset::ImageSet::open(arguments.images);
  const dataset::Survey found =
      survey(images, launch::usable_cpus(), Counter("scanning", images.size()).listener());
  (arguments.json ? print_json : print_text)(images, found);
}

}  // namespace

void add_scan(CLI::App& app) {
  const auto arguments = std::make_shared<ScanArguments>();
  CLI::App& command =
      *app.add_subcommand("scan", "Decode every image; report sizes, formats and broken files");
  command.add_option("IMAGES", arguments->images, "A folder, a table, shards, a glob or one image")
      ->required();
  command.add_flag("--json", arguments->json, "Print the result as JSON");
  command.callback([arguments] { scan(*arguments); });
}

}  // namespace swav::app
