#include "tasks/detection/anchor_free_head.h"

#include <algorithm>
#include <cmath>

#include "tasks/detection/heads.h"
#include "tasks/detection/suppression.h"
#include "tasks/windows.h"

namespace swav::tasks {
namespace {

// Added to the outputs, so that a cell starts with a score of 1% and a box of 8 cells.
constexpr double prior_logit = -4.6;
constexpr double prior_log_distance = 1.4;

// A softmax of the logits times this picks a cell's best class. Unlike an argmax, it lets no
// rounding error move a box far.
constexpr double choice_sharpness = 20;

constexpr double least_cell_score = 0.02;
constexpr size_t most_cells_compared = 10'000;

// Every cell along a long object scores highly, and all of them would crowd out other objects.
constexpr double cells_used_along_a_piece = 12;

// [images, 4, rows, columns], as shares of the input.
nn::Value corners_of(const nn::Value& distances) {
  const nn::Value middles = cell_middles(distances);
  const nn::Value cell = narrow(narrow(middles, 2, 0, 1), 3, 0, 1) * 2;
  const nn::Value reach = distances + -AnchorFreeHead::margin;
  return nn::cat({middles - narrow(reach, 1, 0, 2) * cell, middles + narrow(reach, 1, 2, 2) * cell},
                 1);
}

// Those of the cells in the part of a window that is kept, as shares of the image.
std::vector<eval::Detection> decode_window(const at::Tensor& window, const Span& y, const Span& x,
                                           const image::Image& image, const Pieces& pieces) {
  const auto cells = window.accessor<float, 3>();
  const auto is_kept = [](const Span& span, int64_t cell, int64_t count) {
    const double middle = span.start + (cell + 0.5) * span.length / count;
    return middle >= span.kept_start && middle < span.kept_end;
  };
  const auto place = [](const Span& span, double share, int whole) {
    return (span.start + share * span.length) / whole;
  };
  std::vector<eval::Detection> found;
  for (int label = 0; label + 4 < window.size(0); ++label) {
    for (int64_t row = 0; row < window.size(1); ++row) {
      if (!is_kept(y, row, window.size(1))) continue;
      for (int64_t column = 0; column < window.size(2); ++column) {
        const double score = cells[4 + label][row][column];
        if (score <= least_cell_score || !is_kept(x, column, window.size(2))) continue;
        const auto corner = [&](int first) {
          return std::array{place(x, cells[first][row][column], image.width),
                            place(y, cells[first + 1][row][column], image.height)};
        };
        const dataset::Box box = dataset::Box{.label = label}.spanning(corner(0), corner(2));
        const auto is_used = [&](int axis, int64_t cell) {
          const double share = cells[axis + 2][row][column] - cells[axis][row][column];
          const double spacing = share * window.size(2 - axis) / cells_used_along_a_piece;
          return !pieces.may_be_one(box, axis) || std::fmod(cell, spacing) < 1;
        };
        if (is_used(0, column) && is_used(1, row)) found.push_back({box.clipped(1, 1), score});
      }
    }
  }
  keep_best(found, most_cells_compared);
  pieces.join(found);
  suppress_overlaps(found, most_detections);
  return found;
}

}  // namespace

AnchorFreeHead::AnchorFreeHead(model::Model& model,
                               const std::vector<dataset::Category>& categories, int64_t width,
                               bool has_class_sides, const image::DenseView& view, Joining joining)
    : Detector("anchor_free", categories),
      view_(fitted_to(*model.backbone, view)),
      joining_(std::move(joining)),
      pyramid_(model.head_scope() / "detector.lateral", model.backbone->stage_channels(), width),
      class_tower_(model.head_scope() / "detector.class_tower.0", {width, width},
                   model.head_scope() / "detector.class_tower.1"),
      box_tower_(model.head_scope() / "detector.box_tower.0", {width, width},
                 model.head_scope() / "detector.box_tower.1"),
      classes_(model.head_scope().of(State::Kind::output) / "detector.classes",
               {.inputs = width, .outputs = std::ssize(categories), .kernel = 1},
               nn::Init::normal(0.01)),
      sides_(model.head_scope() / "detector.sides", {.inputs = width, .outputs = 4, .kernel = 1},
             nn::Init::normal(0.01)) {
  if (!has_class_sides) return;
  class_sides_ = nn::Convolution(
      model.head_scope().of(State::Kind::output) / "detector.class_sides",
      {.inputs = width, .outputs = 4 * std::ssize(categories), .kernel = 1}, nn::Init::constant(0));
}

at::Tensor AnchorFreeHead::Cells::distances_for(const at::Tensor& labels) const {
  if (!class_sides) return sides.tensor().exp();
  const at::Tensor places = labels.unsqueeze(1).expand({-1, 4, -1, -1, -1});
  const at::Tensor own = class_sides->tensor().unflatten(1, {4, -1}).gather(2, places).squeeze(2);
  return sides.tensor().add(own).exp();
}

nn::Value AnchorFreeHead::Cells::distances() const {
  if (!class_sides) return exp(sides);
  const nn::Value shares = reshape(softmax(logits * choice_sharpness, 1), {0, 1, classes, -1});
  const nn::Value each = reshape(class_sides->to(at::kFloat), {0, 4, classes, -1});
  return exp(sides + reshape_as(mean(each * shares, 2) * classes, sides));
}

AnchorFreeHead::Cells AnchorFreeHead::operator()(const std::vector<nn::Value>& maps,
                                                 nn::Pass& pass) const {
  const nn::Value map = pyramid_(maps, pass);
  const nn::Value logits = classes_(class_tower_(map, pass, {.relu = true})).to(at::kFloat);
  const nn::Value for_boxes = box_tower_(map, pass, {.relu = true});
  Cells cells{.classes = std::ssize(outputs.classes),
              .logits = logits + prior_logit,
              .sides = sides_(for_boxes).to(at::kFloat) + prior_log_distance};
  if (class_sides_) cells.class_sides = (*class_sides_)(for_boxes);
  return cells;
}

std::vector<image::Geometry> AnchorFreeHead::windows(const image::Image& image) const {
  return window_geometries(view_, image);
}

at::Tensor AnchorFreeHead::outputs_for(const model::Features& features, nn::Pass& pass) const {
  const Cells cells = (*this)({features.maps.begin(), features.maps.end()}, pass);
  return nn::cat({corners_of(cells.distances()), sigmoid(cells.logits)}, 1).tensor();
}

// As SSD's. The background's score is there only to keep the classes' places.
std::vector<model::Output> AnchorFreeHead::exported(const nn::Value& /*input*/,
                                                    const model::Encoded<nn::Value>& features,
                                                    nn::Pass& pass) const {
  const Cells cells = (*this)(features.maps, pass);
  const nn::Value scores = cells_of(sigmoid(cells.logits));
  const nn::Value background = mean_of_largest(scores, 1) * -1 + 1;
  return {{"boxes", cells_of(corners_of(cells.distances())), {model::Output::cells, 4}},
          {"scores",
           nn::cat({background, scores}, 2),
           {model::Output::cells, 1 + std::ssize(outputs.classes)}}};
}

formats::Metadata AnchorFreeHead::metadata() const {
  formats::Metadata stored = Detector::metadata();
  store_view(view_, stored);
  joining_.store(stored);
  return stored;
}

std::vector<eval::Detection> AnchorFreeHead::decode(std::span<const at::Tensor> window_outputs,
                                                    const image::Image& image) const {
  const Pieces pieces = joining_.pieces_in(view_, image.width, image.height);
  std::vector<eval::Detection> found;
  for (size_t window = 0; const auto& [y, x] : cut_windows(view_, image))
    std::ranges::copy(decode_window(window_outputs[window++][0], y, x, image, pieces),
                      std::back_inserter(found));
  keep_best(found, found.size());
  pieces.join(found);
  suppress_overlaps(found, found.size());
  return found;
}

void recognise_anchor_free(const weights::Weights& weights, model::Model& model) {
  const int64_t width = weights.extent("detector.classes.weight", 4, 1);
  const std::optional<image::DenseView> view = stored_view(weights, model);
  if (width == 0 || !view) return;
  const bool has_class_sides = weights.tensors.contains("detector.class_sides.weight");
  model.attach(std::make_unique<AnchorFreeHead>(model, Detector::stored_categories(weights), width,
                                                has_class_sides, *view, Joining(weights.metadata)));
}

}  // namespace swav::tasks
