#include "curate/curate.h"

#include "base/log.h"
#include "base/text.h"
#include "curate/analysis.h"
#include "embed/embed.h"
#include "eval/overlap.h"
#include "outputs/gallery.h"
#include "outputs/html.h"
#include "outputs/outputs.h"
#include "outputs/table.h"

namespace swav::commands {
namespace {

constexpr size_t most_groups_shown = 100;
constexpr size_t most_copies_shown = 6;
constexpr int64_t most_outliers_shown = 60;
constexpr size_t most_selected_shown = 300;

using Groups = std::vector<std::vector<int64_t>>;

void require_enough(int64_t wanted, int64_t images, std::string_view noun) {
  if (wanted <= images) return;
  throw InputError("cannot select {} of {}; lower --select", with_commas(wanted),
                   count_of(images, noun));
}

// Each of these fills a table, and returns its part of the page.

std::string list_duplicates(const Groups& groups, const dataset::ImageSet& images, Table& table) {
  std::string cards;
  int64_t members = 0;
  for (size_t number = 0; number < groups.size(); ++number) {
    const std::span<const int64_t> group = groups[number];
    for (const int64_t image : group) table.append(image, {std::to_string(number)});
    members += std::ssize(group);
    if (number >= most_groups_shown) continue;
    std::vector<html::Tile> shown;
    for (const int64_t image : group.first(std::min(most_copies_shown, group.size())))
      shown.push_back({image, fs::path(images.name(image)).filename()});
    cards += html::card(
        fmt::format("Group {} <small>{}</small>", number, count_of(std::ssize(group), "image")),
        html::tiles(shown, images));
  }
  const std::string summary = fmt::format("{} in {} of near-duplicates", count_of(members, "image"),
                                          count_of(std::ssize(groups), "group"));
  log::info("found {}", summary);
  const std::string rest = groups.size() > most_groups_shown
                               ? fmt::format(" These are the {} largest.", most_groups_shown)
                               : "";
  return html::heading("Near-duplicates", summary + '.' + rest) + html::block("groups", cards);
}

std::string list_outliers(const at::Tensor& scores, const dataset::ImageSet& images, Table& table) {
  const auto [sorted, order] = scores.sort(/*stable=*/true, 0, /*descending=*/true);
  std::vector<html::Tile> shown;
  for (int64_t place = 0; place < images.size(); ++place) {
    const int64_t image = order.const_data_ptr<int64_t>()[place];
    const float score = sorted.const_data_ptr<float>()[place];
    table.append(image, {fmt::format("{:.4f}", score)});
    if (place < most_outliers_shown) shown.push_back({image, fmt::format("{:.1f}", score)});
  }
  return html::heading(
             "Outliers",
             "The oddest first. A usual image scores 0, and about one in ten scores over 1.") +
         html::tiles(shown, images);
}

std::string list_selected(std::span<const int64_t> chosen, const dataset::ImageSet& images,
                          Table& table) {
  std::vector<html::Tile> shown;
  for (const int64_t image : chosen) {
    table.append(image);
    if (shown.size() < most_selected_shown)
      shown.push_back({image, std::to_string(shown.size() + 1)});
  }
  return html::heading(
             "To label first",
             fmt::format("{} of the {} selected. Each stands for images unlike those before it.",
                         shown.size(), with_commas(std::ssize(chosen)))) +
         html::tiles(shown, images);
}

// One of each group, unless that leaves too few.
std::vector<int64_t> distinct_images(const Groups& groups, int64_t total, int64_t wanted) {
  std::vector<bool> is_repeat(total);
  int64_t left = total;
  for (const std::vector<int64_t>& group : groups) {
    for (size_t i = 1; i < group.size() && left > wanted; ++i, --left) is_repeat[group[i]] = true;
  }
  std::vector<int64_t> kept;
  for (int64_t image = 0; image < total; ++image) {
    if (!is_repeat[image]) kept.push_back(image);
  }
  return kept;
}

void write_findings(const CurateRequest& request, const dataset::ImageSet& images,
                    const StoredFeatures& features, const Appearance& appearance,
                    const std::optional<EmbeddedSet>& against, at::Device device) {
  require_enough(request.select, images.size(), "readable image");
  Table duplicates(request.folder / "duplicates.csv", images, {"group"});
  Table outliers(request.folder / "outliers.csv", images, {"score"});
  std::optional<Table> selected;
  const Isolation isolation = measure_isolation(features, appearance, device);
  const Groups groups = find_duplicates(images, features, appearance, isolation, device);
  std::string body =
      html::note("Point at an image for its name. " + images.reading().false_colour_note());
  std::optional<Table> leaks;
  if (against) {
    body += list_leaks({images, features}, *against,
                       leaks.emplace(request.folder / "leaks.csv", images,
                                     std::vector<std::string>{"match", "score"}));
  }
  body += list_duplicates(groups, images, duplicates) +
          list_outliers(isolation.scores, images, outliers);
  if (request.select > 0) {
    body += list_selected(
        select_varied(features, distinct_images(groups, images.size(), request.select),
                      request.select, request.seed, device),
        images, selected.emplace(request.folder / "selected.csv", images));
  }
  write_atomically(request.folder / "gallery.html",
                   html::page("Curating " + html::shown_path(request.images), body));
  duplicates.commit();
  outliers.commit();
  if (selected) selected->commit();
  if (leaks) leaks->commit();
  log::info("wrote duplicates.csv, outliers.csv{}{} and gallery.html to {}",
            selected ? ", selected.csv" : "", leaks ? ", leaks.csv" : "", request.folder.string());
}

}  // namespace

void curate(const CurateRequest& request, const eval::Extractor& extractor) {
  const dataset::ImageSet images = open_images(request.images, extractor);
  require_enough(request.select, images.size(), "image");
  std::optional<Outputs> outputs;
  extractor.world.on_lead([&] {
    std::vector<std::string> names = {"duplicates.csv", "outliers.csv", "gallery.html"};
    if (request.select > 0) names.emplace_back("selected.csv");
    if (request.against) names.emplace_back("leaks.csv");
    outputs.emplace(request.folder, std::vector{images.source(), request.against.value_or("")})
        .claim(names);
  });
  std::optional<StoredFeatures> other_features;
  std::optional<EmbeddedSet> against;
  if (request.against) {
    const dataset::ImageSet others = open_images(*request.against, extractor, images.reading());
    eval::require_searchable(images.size() + others.size());
    other_features.emplace(extractor, others);
    against.emplace(others.subset(other_features->images()), *other_features);
  }
  const StoredFeatures features(extractor, images);
  const Appearance appearance(extractor, images);
  extractor.world.on_lead([&] {
    if (appearance.images != features.images())
      throw Error("images in {} have changed while they were being read; run it again",
                  images.source().string());
    write_findings(request, images.subset(features.images()), features, appearance, against,
                   extractor.hardware.device);
  });
}

}  // namespace swav::commands
