// A classifier from labelled images, with the pooling, the stages and the size that do best.

#include <algorithm>
#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/splits.h"
#include "dataset/survey.h"
#include "device/feed.h"
#include "embed/embed.h"
#include "embed/labelled_set.h"
#include "eval/few_shot.h"
#include "eval/groups/overlap.h"
#include "fit/choice.h"
#include "fit/cross_validation.h"
#include "fit/heads.h"
#include "fit/patch_classifier.h"
#include "fit/patch_table.h"
#include "fit/unlabelled.h"
#include "tasks/classification/patch_head.h"

namespace swav::commands {
namespace {

constexpr double good_enough = 0.95;  // a balanced accuracy that leaves too little to gain
constexpr int64_t most_patch_classes = 32;
constexpr int64_t least_patches = 64;  // Among fewer, none is small.
constexpr int64_t whitening_images = 64;
constexpr int64_t most_orientations = 4;   // Each takes a pass over the images.
constexpr double least_enlargement = 1.2;  // that is worth another pass

// Without the classes whose images are all broken.
std::vector<std::string> renumber_present(const dataset::ImageSet& images,
                                          std::vector<int64_t>& labels) {
  std::vector<int64_t> numbers(images.classes().size());
  for (const int64_t label : labels) numbers[label] = 1;
  std::vector<std::string> names;
  for (size_t label = 0; label < numbers.size(); ++label) {
    if (std::exchange(numbers[label], std::ssize(names)) != 0) {
      names.push_back(images.classes()[label]);
    } else {
      log::warn("leaving out the class {}, which has no readable image", images.classes()[label]);
    }
  }
  for (int64_t& label : labels) label = numbers[label];
  return names;
}

void require_classes(const std::vector<std::string>& classes, const fs::path& labelled) {
  if (classes.size() >= 2) return;
  throw InputError(
      "{} has the one class `{}`; give it a folder for each class, or a `path,label` list",
      labelled.string(), excerpt(classes.at(0)));
}

struct Candidate {
  FittedHead head;
  std::string pooling;
  std::string description;
  double penalty;
  Guesses guesses;
  int64_t unlabelled = 0;
};

// The patches from which a candidate has learned.
struct Trial {
  image::View view;
  PatchTable table;
  size_t candidate;
};

// Orientation 1 is mirrored along the diagonal, 2 is turned by 180 degrees, and 3 is both.
Framing framing_of(const image::View& view, int orientation = 0) {
  return {[=](const image::Image& image) {
            image::Geometry geometry = image::crop_for(view, image).geometry;
            geometry.is_transposed = orientation % 2 == 1;
            geometry.x.reversed = geometry.y.reversed = orientation >= 2;
            return geometry;
          },
          image::detail_for(view)};
}

// The classifiers that are tried on one set of images.
class Search {
 public:
  Search(const eval::Extractor& extractor, dataset::ImageSet images, HeldOut held_out,
         int64_t classes)
      : extractor_(extractor),
        images_(std::move(images)),
        held_out_(std::move(held_out)),
        classes_(classes) {
    held_out_.folds = eval::deal_folds(labels(), classes_, held_out_.groups);
  }

  void try_mean(const eval::Points& features) {
    const eval::FittedClassifier fitted = eval::fit_classifier(
        {features, labels().to(extractor_.hardware.device)}, classes_, held_out_.groups);
    // Of many images, only some folds are held out.
    for (size_t i = 0; i < fitted.guesses.size(); ++i) {
      if (fitted.guesses[i] < 0) held_out_.folds[i] = -1;
    }
    add_linear(fitted, "");
  }

  // It must come last.
  void try_spreading(const Unlabelled& unlabelled) {
    add_linear(fit_by_spreading(unlabelled, held_out_, classes_, extractor_.hardware.device),
               " and " + count_of(unlabelled.used, "unlabelled image"));
    candidates_.back().head.images = {images_, unlabelled.images};
    candidates_.back().unlabelled = unlabelled.used;
    held_out_.ends_with_spreading = true;
  }

  // False too if nothing was held out.
  bool has_room_to_gain() const {
    const model::Model& model = extractor_.model;
    const auto stages = tasks::PatchStages::usual(model);
    return accuracy(0) < good_enough &&
           stages.patches(*model.backbone, detailed_size(model, stages, median_side(images_))) >=
               least_patches;
  }

  // Why patches cannot be tried; empty if they can.
  std::string obstacle() const {
    if (classes_ > most_patch_classes) return fmt::format("at most {} classes", most_patch_classes);
    const int64_t each =
        std::max<int64_t>(tasks::PatchStages::usual(extractor_.model)
                              .patches(*extractor_.model.backbone, extractor_.model.spec.view.size),
                          1);
    if (images_.size() * each <= most_patches) return "";
    return fmt::format("at most {} of this size", count_of(most_patches / each, "image"));
  }

  // The stages are compared at the model's size, and the better choice gets a larger one.
  void try_patches() {
    const model::Model& model = extractor_.model;
    std::optional<Trial> best;
    try_at(model.spec.view, tasks::PatchStages::choices(model), best);
    const tasks::PatchStages stages = best->table.stages;
    const auto across = static_cast<int>(std::sqrt(most_patches / images_.size()));
    const int size = std::min(detailed_size(model, stages, median_side(images_)),
                              across * stages.stride(*model.backbone));
    if (size >= least_enlargement * model.spec.view.size)
      try_at(image::View::of(model.spec.view.kind, size), {stages}, best);
    if (accuracy(best->candidate) >= accuracy(0) && can_check_every_class()) try_turned(*best);
  }

  FittedHead finish(const std::vector<std::string>& classes, bool as_json) const {
    for (size_t i = 0; i < candidates_.size(); ++i) {
      if (candidates_.size() > 1 && !std::isnan(accuracy(i)))
        log::info("{:.1f}% balanced accuracy from {}", 100 * accuracy(i),
                  candidates_[i].description);
    }
    const Candidate& best = candidates_[held_out_.choose(guesses())];
    FittedHead head = best.head;
    if (head.images.empty()) head.images = {images_};
    if (held_out_.ends_with_spreading && best.unlabelled == 0)
      log::info("keeping to the labels alone, since the unlabelled images did not clearly help");
    if (best.unlabelled > 0 && std::isnan(held_out_.balanced_accuracy(best.guesses)))
      log::warn("too few labels could be held out to check that the unlabelled images help");
    weights::keys::classes.set(head.metadata, classes);
    head.summary = fmt::format("{} classes from {}, by {}, with a penalty of {:g}", classes.size(),
                               count_of(images_.size(), "image"), best.description, best.penalty);
    const CrossValidation validation(classes, held_out_.labels, held_out_.nested_guesses(guesses()),
                                     held_out_.groups);
    Json fields = validation.json();
    fields.update({{"penalty", best.penalty},
                   {"pooling", best.pooling},
                   {"image_size", head.view.size},
                   {"unlabelled_images", best.unlabelled}});
    head.result = as_json ? json_text(fields) + '\n' : validation.table();
    return head;
  }

 private:
  at::Tensor labels() const { return device::upload(held_out_.labels, at::kCPU); }

  double accuracy(size_t candidate) const {
    return held_out_.balanced_accuracy(candidates_[candidate].guesses);
  }

  std::vector<Guesses> guesses() const {
    std::vector<Guesses> all;
    all.reserve(candidates_.size());
    for (const Candidate& each : candidates_) all.push_back(each.guesses);
    return all;
  }

  bool can_check_every_class() const {
    std::set<int64_t> checked;
    for (size_t i = 0; i < held_out_.folds.size(); ++i) {
      if (held_out_.folds[i] >= 0) checked.insert(held_out_.labels[i]);
    }
    return std::ssize(checked) == classes_;
  }

  void add_linear(const eval::FittedClassifier& fitted, std::string_view besides) {
    const image::View& view = extractor_.model.spec.view;
    candidates_.push_back(
        {{.tensors = {{"fc.weight", fitted.weight}, {"fc.bias", fitted.bias}}, .view = view},
         "mean",
         fmt::format("the whole image's features at {} pixels{}", view.size, besides),
         fitted.penalty,
         fitted.guesses});
  }

  void try_at(const image::View& view, const std::vector<tasks::PatchStages>& choices,
              std::optional<Trial>& best) {
    for (const PatchTable& table : collect_patches(extractor_, choices, framing_of(view), images_,
                                                   dataset::sample(images_, whitening_images))) {
      const Trial trial{view, table, candidates_.size()};
      add_patches(trial, {patches_of(table)});
      if (!best || accuracy(trial.candidate) > accuracy(best->candidate) + 1e-9) best = trial;
    }
  }

  // A few defects do not show every direction in which one can lie.
  void try_turned(const Trial& trial) {
    const int64_t count = std::min(most_patches / trial.table.features.size(0), most_orientations);
    if (count < 2) return;
    std::vector<at::Tensor> copies = {patches_of(trial.table)};
    for (int orientation = 1; orientation < count; ++orientation)
      copies.push_back(patches_of(collect_patches_like(
          trial.table, extractor_, framing_of(trial.view, orientation), images_)));
    add_patches(trial, copies);
    held_out_.turned_from = trial.candidate;
  }

  at::Tensor patches_of(const PatchTable& table) const {
    if (std::ssize(table.images) < images_.size())
      throw Outage("images in {} have vanished while they were being read; check its file system",
                   images_.source().string());
    return table.features.unflatten(0, {images_.size(), -1}).to(extractor_.hardware.device);
  }

  void add_patches(const Trial& trial, const std::vector<at::Tensor>& copies) {
    const FittedPatchClassifier fitted =
        fit_patch_classifier(copies, labels(), classes_, held_out_.folds);
    FittedHead head{.tensors = trial.table.tensors(), .view = trial.view};
    const std::string module = tasks::patch_classifier_module;
    head.tensors.insert({{module + ".weight", fitted.weight}, {module + ".bias", fitted.bias}});
    trial.table.stages.store(head.metadata);
    tasks::pooled_patches_key.set(head.metadata, fitted.pooled);
    tasks::evidence_floors_key.set(head.metadata, fitted.evidence_floors);
    std::string description = fmt::format("the highest patch scores of {} at {} pixels",
                                          trial.table.stages.text(), trial.view.size);
    if (copies.size() > 1)
      description += fmt::format(", learned in {} orientations", copies.size());
    candidates_.push_back({head, "patches", description, fitted.penalty, fitted.guesses});
  }

  const eval::Extractor& extractor_;
  dataset::ImageSet images_;
  HeldOut held_out_;
  int64_t classes_;
  std::vector<Candidate> candidates_;
};

FittedHead choose_classifier(const FitRequest& request, const eval::Extractor& extractor,
                             const LabelledSet& labelled, const StoredFeatures& features,
                             const std::optional<EmbeddedSet>& others) {
  using Pooling = FitRequest::Pooling;
  std::vector<int64_t> labels = features.images;
  for (int64_t& image : labels) image = labelled.labels.label(image);
  std::vector<int64_t> rows = features.images;
  for (int64_t& image : rows) image = labelled.labels.entry(image);
  if (std::ranges::adjacent_find(rows) != rows.end())
    log::info("each tile counts as an image; --tile 0 keeps the files whole");
  const std::vector<std::string> classes = renumber_present(labelled.labels, labels);
  require_classes(classes, request.images);
  const dataset::ImageSet readable = labelled.images.subset(features.images);
  std::optional<Unlabelled> unlabelled;
  if (others) unlabelled = join_unlabelled({readable, features.points}, *others);
  std::vector<int64_t> groups =
      unlabelled ? unlabelled->groups : eval::find_groups({readable}, features.points).firsts;
  groups.resize(labels.size());

  const bool needs_patches = request.pooling == Pooling::patches;
  Search search(extractor, readable,
                {.labels = labels, .groups = groups, .prefers_first = !needs_patches},
                std::ssize(classes));
  if (!needs_patches) search.try_mean(features.points);
  if (needs_patches || (request.pooling == Pooling::automatic && search.has_room_to_gain())) {
    const std::string obstacle = search.obstacle();
    if (obstacle.empty()) {
      search.try_patches();
    } else if (needs_patches) {
      throw InputError("--pooling patches takes {}; leave it out, or give fewer", obstacle);
    } else {
      log::info("not trying patch scores, which find small objects, since they take {}", obstacle);
    }
  }
  if (unlabelled && unlabelled->used > 0) search.try_spreading(*unlabelled);
  if (unlabelled)
    log::info(
        "the expected accuracy is for images like the labelled ones; unless those were taken at "
        "random, check it with `swav-train eval --test` on some that were");
  return search.finish(classes, request.json);
}

}  // namespace

FittedHead fit_classes(const FitRequest& request, const eval::Extractor& extractor) {
  if (request.unlabelled && request.pooling == FitRequest::Pooling::patches)
    throw InputError("--unlabelled needs the whole image's features; leave out --pooling patches");
  std::optional<dataset::ImageSet> unlabelled;
  if (request.unlabelled) unlabelled = open_images(*request.unlabelled, extractor);
  const LabelledSet labelled = open_labelled_set(request.images, extractor, unlabelled);
  dataset::require_one_split(labelled.labels);
  require_classes(labelled.labels.classes(), request.images);
  const StoredFeatures features = features_of(extractor, labelled.images);
  std::optional<EmbeddedSet> others;
  if (unlabelled) others = EmbeddedSet::of(extractor, sample_unlabelled(*unlabelled));
  FittedHead head;
  extractor.world.on_lead(
      [&] { head = choose_classifier(request, extractor, labelled, features, others); });
  return head;
}

}  // namespace swav::commands
