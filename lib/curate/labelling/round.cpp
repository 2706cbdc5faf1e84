// One round of labelling: which images come next, what to suggest for them, and what to check
// again.

#include "curate/labelling/round.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "dataset/tables/labels.h"
#include "device/feed.h"
#include "eval/groups/overlap.h"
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

// The images that may be selected. Skipped ones come back only when too few others are left.
std::vector<int64_t> open_images_of(LabellingRound& round, int64_t wanted) {
  const dataset::ImageSet& images = round.set.images;
  if (!round.earlier) return eval::numbers_below(images.size());
  std::vector<int64_t> unlabelled = not_yet_labelled(images, round.earlier->images);
  require_enough(wanted, std::ssize(unlabelled), "unlabelled image");
  std::vector<int64_t> fresh;
  std::ranges::set_difference(unlabelled, round.skipped, std::back_inserter(fresh));
  if (std::ssize(fresh) >= wanted) return fresh;
  round.skipped.clear();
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
                     LabellingRound& round) {
  for (const std::string& name : head.outputs.classes) {
    if (std::ranges::count(round.classes, name) == 0) round.classes.push_back(name);
  }
  std::vector<int64_t> images(round.selected.size());
  std::ranges::transform(round.selected, images.begin(), &Question::image);
  nn::Pass pass(nn::Mode::evaluate, extractor.hardware.type);
  const auto suggest = [&](const eval::FeatureBatch& batch) {
    for (size_t row = 0; const eval::Prediction& prediction : head.predict(batch.features, pass))
      round.selected[batch.images[row++]].suggestion = prediction.cells.at(0);
  };
  if (head.pooled_columns() == 0) {
    suggest({round.set.features.take(images).to(extractor.hardware.device),
             eval::numbers_below(std::ssize(images))});
    return;
  }
  const dist::World alone;
  eval::Extractor{extractor.model, extractor.hardware, alone, extractor.batch_size}
      .for_head()
      .for_each_batch(round.set.images.subset(images), suggest);
}

void suggest_by_labels(const KnownLabels& known, LabellingRound& round) {
  for (Question& question : round.selected) {
    const at::Tensor features = round.set.features.slice(question.image, 1);
    question.suggestion =
        round.classes[known.classifier.probabilities(features).argmax().item<int64_t>()];
  }
}

// With the earlier labels, so that it is all that `fit` needs once it is filled in.
std::string list_selected(const LabellingRound& round, const fs::path& file) {
  const auto cells = [&](std::string_view label, std::string_view group) {
    std::vector<std::string> both = {std::string(label)};
    if (round.has_groups()) both.emplace_back(group);
    return both;
  };
  const dataset::ImageSet& images = round.set.images;
  Table table(file, images, cells("label", "group"));
  std::vector<html::Tile> shown;
  for (const Question& question : round.selected) {
    table.append(question.image, cells("", images.group(question.image)));
    if (shown.size() < most_selected_shown)
      shown.push_back({question.image, std::to_string(shown.size() + 1)});
  }
  for (int64_t row = 0; round.earlier && row < round.earlier->images.size(); ++row) {
    const dataset::ImageSet& labels = round.earlier->labels;
    table.append(round.earlier->images, row,
                 cells(round.classes[labels.label(row)], labels.group(row)));
  }
  for (const int64_t image : round.skipped)
    table.append(image, cells(dataset::undecided_label, images.group(image)));
  table.commit();
  return html::heading(round.earlier ? "To label next" : "To label first",
                       fmt::format("{} of the {} selected. Open label.html to label them.",
                                   shown.size(), with_commas(std::ssize(round.selected)))) +
         html::tiles(shown, round.set.images);
}

std::string list_issues(const EarlierLabels& earlier, const KnownLabels& known,
                        LabellingRound& round, const fs::path& file) {
  Table table(file, earlier.all.images, {"label", "suggestion", "probability"});
  std::vector<html::Tile> shown;
  const LabelCheck check = check_labels(known);
  for (const LabelIssue& issue : check.issues) {
    const int64_t image = earlier.features.images[issue.image];
    const std::string& label = round.classes[earlier.all.labels.label(image)];
    const std::string& suggestion = round.classes[issue.suggestion];
    table.append(image, {label, suggestion, fmt::format("{:.4f}", issue.probability)});
    round.doubtful.push_back({image, suggestion});
    if (shown.size() < most_issues_shown)
      shown.push_back({image, fmt::format("{}, or {}?", label, suggestion)});
  }
  table.commit();
  std::string summary = fmt::format("{} of {} may be wrong", with_commas(std::ssize(check.issues)),
                                    count_of(check.checked, "checked label"));
  if (const int64_t rest = known.examples.features.size() - check.checked; rest > 0)
    summary += fmt::format("; {} could not be checked, which takes {} different images of a class",
                           with_commas(rest), least_labels_of_a_class);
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
  LabellingRound round{set};
  std::optional<KnownLabels> known;
  if (earlier) {
    known = learn_labels(*earlier, device);
    round.earlier = earlier->all;
    round.skipped = undecided_in(set.images, earlier->all.labels);
    round.classes = earlier->all.labels.classes();
  }
  std::string body;
  if (request.select > 0) {
    const std::vector<int64_t> unlabelled = open_images_of(round, request.select);
    const Selection selection{set.features, distinct_images(duplicates, unlabelled, request.select),
                              request.select, request.seed, device};
    for (const int64_t image : known ? selection.next(*known) : selection.first())
      round.selected.push_back({image});
    if (const eval::TaskHead* head = own_classifier(extractor.model, round.classes)) {
      suggest_by_head(extractor, *head, round);
    } else if (known && known->classes > 1) {
      suggest_by_labels(*known, round);
    }
    body += list_selected(round, request.folder / "selected.csv");
  }
  if (earlier) body += list_issues(*earlier, *known, round, request.folder / "label_issues.csv");
  if (!round.selected.empty() || !round.doubtful.empty())
    write_atomically(request.folder / "label.html", labelling_page(round, request.folder));
  return body;
}

}  // namespace swav::commands
