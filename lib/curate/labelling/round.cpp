// One round of labelling: which images come next, what to suggest for them, and what to check
// again.

#include "curate/labelling/round.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "device/feed.h"
#include "eval/overlap.h"
#include "eval/shortlists.h"
#include "eval/task_head.h"
#include "outputs/gallery.h"
#include "outputs/html.h"

namespace swav::commands {
namespace {

constexpr size_t most_selected_shown = 300;
constexpr size_t most_issues_shown = 60;

KnownLabels learn_labels(const EarlierLabels& earlier, at::Device device) {
  const LabelledSet readable = earlier.all.subset(earlier.features.images);
  std::vector<int64_t> labels = eval::numbers_below(readable.labels.size());
  for (int64_t& row : labels) row = readable.labels.label(row);
  KnownLabels known{{earlier.features.points, device::upload(labels, device)},
                    std::ssize(readable.labels.classes()),
                    eval::find_groups({readable.images}, earlier.features.points).firsts};
  known.classifier = eval::fit_classifier(known.examples, known.classes, known.groups);
  return known;
}

// Of each group of duplicates, one if none is labelled. Others only if that leaves too few.
std::vector<int64_t> distinct_images(const std::vector<std::vector<int64_t>>& duplicates,
                                     std::vector<int64_t> unlabelled, int64_t wanted) {
  const auto is_open = [&](int64_t image) { return std::ranges::binary_search(unlabelled, image); };
  std::vector<int64_t> repeats;
  for (const std::vector<int64_t>& group : duplicates) {
    std::ranges::copy_if(std::span(group).subspan(std::ranges::all_of(group, is_open) ? 1 : 0),
                         std::back_inserter(repeats), is_open);
  }
  repeats.resize(std::min<size_t>(repeats.size(), unlabelled.size() - wanted));
  std::ranges::sort(repeats);
  std::erase_if(unlabelled,
                [&](int64_t image) { return std::ranges::binary_search(repeats, image); });
  return unlabelled;
}

// Null unless it is the user's own classifier, and knows all of `classes`. A download's classes are
// not theirs.
const eval::TaskHead* own_classifier(const model::Model& model,
                                     std::span<const std::string> classes) {
  const eval::TaskHead* head = eval::task_head(model);
  if (!head || !head->is_classifier() || (model.training_record.empty() && !model.run_config))
    return nullptr;
  const auto is_known = [&](const std::string& name) {
    return std::ranges::count(head->outputs.classes, name) > 0;
  };
  return std::ranges::all_of(classes, is_known) ? head : nullptr;
}

void suggest_by_head(const eval::Extractor& extractor, const eval::TaskHead& head,
                     Labelling& labelling) {
  for (const std::string& name : head.outputs.classes) {
    if (std::ranges::count(labelling.classes, name) == 0) labelling.classes.push_back(name);
  }
  std::vector<int64_t> images;
  for (const Question& question : labelling.selected) images.push_back(question.image);
  nn::Pass pass(nn::Mode::evaluate, extractor.hardware.type);
  const auto suggest = [&](const eval::FeatureBatch& batch) {
    for (size_t row = 0; const eval::Prediction& prediction : head.predict(batch.features, pass))
      labelling.selected[batch.images[row++]].suggestion = prediction.cells.at(0);
  };
  if (head.pooled_columns() == 0) {
    return suggest({labelling.set.features.take(images).to(extractor.hardware.device),
                    eval::numbers_below(std::ssize(images))});
  }
  const dist::World alone;
  eval::Extractor{extractor.model, extractor.hardware, alone, extractor.batch_size}
      .for_head()
      .for_each_batch(labelling.set.images.subset(images), suggest);
}

void suggest_by_labels(const KnownLabels& known, Labelling& labelling) {
  for (Question& question : labelling.selected) {
    const at::Tensor features = labelling.set.features.slice(question.image, 1);
    question.suggestion =
        labelling.classes[known.classifier.probabilities(features).argmax().item<int64_t>()];
  }
}

std::string list_selected(const Labelling& labelling, const fs::path& file) {
  Table table(file, labelling.set.images, {"label"});
  std::vector<html::Tile> shown;
  for (const Question& question : labelling.selected) {
    table.append(question.image, {""});
    if (shown.size() < most_selected_shown)
      shown.push_back({question.image, std::to_string(shown.size() + 1)});
  }
  table.commit();
  return html::heading(labelling.earlier ? "To label next" : "To label first",
                       fmt::format("{} of the {} selected. Open label.html to label them.",
                                   shown.size(), with_commas(std::ssize(labelling.selected)))) +
         html::tiles(shown, labelling.set.images);
}

std::string list_issues(const EarlierLabels& earlier, const KnownLabels& known,
                        Labelling& labelling, const fs::path& file) {
  Table table(file, earlier.all.images, {"label", "suggestion", "probability"});
  std::vector<html::Tile> shown;
  for (const LabelIssue& issue : find_label_issues(known)) {
    const int64_t image = earlier.features.images[issue.image];
    const std::string& label = labelling.classes[earlier.all.labels.label(image)];
    const std::string& suggestion = labelling.classes[issue.suggestion];
    table.append(image, {label, suggestion, fmt::format("{:.4f}", issue.probability)});
    labelling.doubtful.push_back({image, suggestion});
    if (shown.size() < most_issues_shown)
      shown.push_back({image, fmt::format("{}, or {}?", label, suggestion)});
  }
  table.commit();
  const std::string summary =
      fmt::format("{} of {} may be wrong", with_commas(std::ssize(labelling.doubtful)),
                  count_of(known.examples.features.size(), "label"));
  log::info("{}", summary);
  return html::heading("Labels to check", summary + ". The surest come first.") +
         html::tiles(shown, earlier.all.images);
}

}  // namespace

void require_enough(int64_t wanted, int64_t images, std::string_view noun) {
  if (wanted <= images) return;
  throw InputError("cannot select {} of {}; lower --select", with_commas(wanted),
                   count_of(images, noun));
}

std::string prepare_labelling(const CurateRequest& request, const eval::Extractor& extractor,
                              const EmbeddedSet& set,
                              const std::vector<std::vector<int64_t>>& duplicates,
                              const std::optional<EarlierLabels>& earlier) {
  const at::Device device = extractor.hardware.device;
  Labelling labelling{set};
  std::optional<KnownLabels> known;
  if (earlier) {
    known = learn_labels(*earlier, device);
    labelling.earlier = earlier->all;
    labelling.classes = earlier->all.labels.classes();
  }
  std::string body;
  if (request.select > 0) {
    const std::vector<int64_t> unlabelled = earlier
                                                ? not_yet_labelled(set.images, earlier->all.images)
                                                : eval::numbers_below(set.images.size());
    require_enough(request.select, std::ssize(unlabelled),
                   earlier ? "unlabelled image" : "readable image");
    const Selection selection{set.features, distinct_images(duplicates, unlabelled, request.select),
                              request.select, request.seed, device};
    for (const int64_t image : known ? selection.next(*known) : selection.first())
      labelling.selected.push_back({image});
    if (const eval::TaskHead* head = own_classifier(extractor.model, labelling.classes)) {
      suggest_by_head(extractor, *head, labelling);
    } else if (known && known->classes > 1) {
      suggest_by_labels(*known, labelling);
    }
    body += list_selected(labelling, request.folder / "selected.csv");
  }
  if (earlier)
    body += list_issues(*earlier, *known, labelling, request.folder / "label_issues.csv");
  if (request.select > 0)
    write_atomically(request.folder / "label.html", labelling_page(labelling, request.folder));
  return body;
}

}  // namespace swav::commands
