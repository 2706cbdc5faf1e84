#include "predict/page.h"

#include "base/text.h"
#include "outputs/html.h"

namespace swav::commands {
namespace {

constexpr size_t most_predictions_shown = 400;
constexpr size_t most_overlays_shown = 120;

}  // namespace

std::string legend_of(const eval::TaskHead& head) {
  const eval::DenseHead* dense = head.dense();
  if (!dense) return "";
  if (!dense->draws_heat()) return html::legend(head.outputs.classes);
  if (head.is_classifier())
    return html::heat_legend({"no evidence", "half", "the most in the image"});
  return html::heat_legend({"0", "1, the threshold", "2 or more"});
}

PredictionPage::PredictionPage(const eval::TaskHead& head, bool has_truth)
    : head_(head), has_truth_(has_truth) {
  if (const auto scale = head.dense() ? head.dense()->scale() : std::nullopt)
    slider_.emplace(*scale, has_truth);
}

void PredictionPage::add(int64_t image, const eval::Prediction& prediction,
                         const eval::OutputPaths* paths, bool has_truth) {
  ++count_;
  if (slider_ && has_truth == has_truth_) slider_->add(prediction.findings);
  html::Tile tile{image, prediction.caption, prediction.picture, prediction.truth};
  if (paths) {
    tile.overlay_file = paths->name("overlays", ".jpg");
    tile.truth_file = paths->name("truth", ".jpg");
  }
  shown_.emplace(std::pair(!has_truth, prediction.certainty), std::move(tile));
  if (shown_.size() > (paths ? most_overlays_shown : most_predictions_shown))
    shown_.erase(std::prev(shown_.end()));
}

std::string PredictionPage::html(const fs::path& source, const fs::path& weights,
                                 const dataset::ImageSet& images) const {
  std::vector<html::Tile> tiles;
  tiles.reserve(shown_.size());
  for (const auto& [rank, tile] : shown_) tiles.push_back(tile);
  const eval::DenseHead* dense = head_.dense();
  std::string_view order = "the least certain";
  if (dense && dense->draws_heat() && slider_) order = "the highest scores";
  if (has_truth_) order = "the worst mistakes";
  const std::string caption = fmt::format(
      "{} of {}, {} first, by {}. {}Point at one for its name{}; predictions.csv has them all. {}",
      tiles.size(), count_of(count_, "image"), order, html::shown_path(weights),
      has_truth_ ? "Any ground truth is on the right. " : "",
      dense ? ", or click it for its full size" : "", images.reading().false_colour_note());
  return html::page("Predictions for " + html::shown_path(source),
                    html::note(caption) + legend_of(head_) + (slider_ ? slider_->html() : "") +
                        html::tiles(tiles, images),
                    slider_ ? ThresholdSlider::script : "");
}

}  // namespace swav::commands
