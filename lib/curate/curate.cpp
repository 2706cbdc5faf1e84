#include "curate/curate.h"

#include <fmt/ranges.h>

#include "base/log.h"
#include "base/text.h"
#include "curate/labelling/round.h"
#include "embed/embed.h"
#include "eval/groups/overlap.h"
#include "outputs/gallery.h"
#include "outputs/html.h"
#include "outputs/outputs.h"
#include "outputs/table.h"

namespace swav::commands {
namespace {

constexpr size_t most_groups_shown = 100;
constexpr size_t most_copies_shown = 6;
constexpr int64_t most_outliers_shown = 60;
constexpr int64_t outlier_neighbours = 10;

using Groups = std::vector<std::vector<int64_t>>;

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

eval::NeighbourGraph find_neighbours(const eval::Points& features) {
  eval::NeighbourGraph graph = eval::NeighbourSearch{.count = outlier_neighbours}(
      features.map([](const at::Tensor& rows) { return nn::unit_length(rows); }));
  if (graph.recall)
    log::info("the neighbour search has a recall of {:.3f}, by an exact search for a sample",
              *graph.recall);
  return graph;
}

std::vector<std::string> names_of_outputs(const CurateRequest& request) {
  std::vector<std::string> names = {"duplicates.csv", "outliers.csv", "gallery.html"};
  if (request.against) names.emplace_back("leaks.csv");
  if (request.labelled) names.emplace_back("label_issues.csv");
  if (request.select > 0) names.emplace_back("selected.csv");
  if (request.select > 0 || request.labelled) names.emplace_back("label.html");
  return names;
}

void write_findings(const CurateRequest& request, const eval::Extractor& extractor,
                    const EmbeddedSet& set, const Appearance& appearance,
                    const std::optional<EmbeddedSet>& against,
                    const std::optional<EarlierLabels>& earlier) {
  const dataset::ImageSet& images = set.images;
  require_enough(request.select, images.size(), "readable image");
  Table duplicates(request.folder / "duplicates.csv", images, {"group"});
  Table outliers(request.folder / "outliers.csv", images, {"score"});
  const eval::NeighbourGraph by_features = find_neighbours(set.features);
  const Groups groups = find_duplicates(images, appearance, by_features);
  std::string body =
      html::note("Point at an image for its name. " + images.reading().false_colour_note());
  std::optional<Table> leaks;
  if (against) {
    body += list_leaks(set, *against,
                       leaks.emplace(request.folder / "leaks.csv", images,
                                     std::vector<std::string>{"match", "score"}));
  }
  body += list_duplicates(groups, images, duplicates);
  body += list_outliers(outlier_scores(appearance, by_features), images, outliers);
  body += prepare_labelling(request, extractor, set, groups, earlier);
  write_atomically(request.folder / "gallery.html",
                   html::page("Curating " + html::shown_path(request.images), body));
  duplicates.commit();
  outliers.commit();
  if (leaks) leaks->commit();
  std::vector<std::string> names = names_of_outputs(request);
  std::erase_if(names, [&](const std::string& name) { return !fs::exists(request.folder / name); });
  log::info("wrote {} to {}", fmt::join(names, ", "), request.folder.string());
}

}  // namespace

void curate(const CurateRequest& request, const eval::Extractor& extractor) {
  const dataset::ImageSet images = open_images(request.images, extractor);
  require_enough(request.select, images.size(), "image");
  std::optional<LabelledSet> labelled;
  if (request.labelled) labelled = open_labelled_set(*request.labelled, extractor, images);
  std::optional<Outputs> outputs;
  extractor.world.on_lead([&] {
    outputs
        .emplace(request.folder, std::vector{images.source(), request.against.value_or(""),
                                             request.labelled.value_or("")})
        .claim(names_of_outputs(request));
  });
  std::optional<EmbeddedSet> against;
  if (request.against) {
    const dataset::ImageSet others = open_images(*request.against, extractor, images.reading());
    eval::require_searchable(images.size() + others.size());
    against = EmbeddedSet::of(extractor, others);
  }
  const StoredFeatures features = features_of(extractor, images);
  std::optional<EarlierLabels> earlier;
  if (labelled) earlier.emplace(*labelled, features_of(extractor, labelled->images));
  const Appearance appearance(extractor, images);
  extractor.world.on_lead([&] {
    if (appearance.images != features.images)
      throw Error("images in {} have changed while they were being read; run it again",
                  images.source().string());
    write_findings(request, extractor, {images.subset(features.images), features.points},
                   appearance, against, earlier);
  });
}

}  // namespace swav::commands
