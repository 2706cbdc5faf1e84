#include "tools/starter/tasks.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "config/paths.h"
#include "config/render.h"

namespace swav::tools {
namespace {

constexpr double small_boxes = 0.05;  // the quantile that sets a detector's size
constexpr double wanted_box_pixels = 20;
constexpr double box_growth = 1.7;  // from one map to the next

double quantile_of(const std::vector<double>& sorted, double share) {
  return sorted.at(static_cast<size_t>(share * (sorted.size() - 1)));
}

int in_cells(double side) { return std::max(static_cast<int>(std::lround(side / 32)), 1) * 32; }

void stretch_crops(Draft& draft, int size, double least_scale, double most_ratio) {
  draft.set("augment.crops",
            fmt::format("[{{size: {}, stretch: true, scale: [{}, 1.0]}}]", size, least_scale),
            "`swav-train preview` shows them");
  draft.set("augment.ratio", fmt::format("[{:.3g}, {:.3g}]", 1 / most_ratio, most_ratio));
}

void sketch_class_table(Draft& draft, const StarterInputs& s) {
  const std::optional<std::string> targets = draft.given("data.targets");
  const fs::path near = fs::absolute(targets ? config::expand_path(*targets, {}) : s.wishes.images);
  for (const char* way : {"classes.txt", "../classes.txt"}) {
    const fs::path file = (near / way).lexically_normal();
    if (std::error_code absent; fs::is_regular_file(file, absent)) {
      draft.set("method.class_table", config::quote(file.string()), "found beside the data");
      return;
    }
  }
}

// Parts of the image, at about the scale that it is then scored at.
void sketch_segmentation(Draft& draft, const StarterInputs& s, int side) {
  const int patch = s.start ? model::Model(s.start->spec, at::kMeta).backbone->least_size() : 1;
  int crop = std::min(in_cells(0.6 * side), s.gpus > 0 ? 512 : 224);
  crop = std::max(crop / patch, 1) * patch;
  const double share = std::min(std::pow(1.0 * crop / side, 2), 2 / 3.0);
  draft.set("augment.crops",
            fmt::format("[{{size: {}, scale: [{:.3g}, {:.3g}]}}]", crop, 0.5 * share, 1.5 * share),
            "`swav-train preview` shows them");
  draft.set("augment.ratio", "[0.9, 1.1]");
  draft.set("method.class_balance", 0.3, "rare classes count for more");
  sketch_class_table(draft, s);
}

void sketch_detection(Draft& draft, const StarterInputs& s, int side) {
  const double least = side * quantile_of(s.box_sides, small_boxes);
  const int stride = least < 28 ? 8 : 16;
  stretch_crops(draft, side, 0.5, 4 / 3.0);
  if (!(s.start && s.start->spec.options.arch.starts_with("vit")) &&
      !draft.given("model.arch").value_or("").starts_with("vit")) {
    draft.set("model.stages", 3);
    draft.set("model.output_stride", stride, "suits the smallest boxes");
    draft.set("model.dilate", false);
  }
  draft.set("method.crops", "augment");
  if (draft.given("method.box_sizes") || draft.given("method.extra_channels")) return;
  std::vector<int64_t> sizes = {std::llround(std::clamp(least, 1.0 * stride, 4.0 * stride))};
  while (sizes.size() < 3 ||
         (sizes.back() < 1.3 * side * quantile_of(s.box_sides, 0.99) && sizes.back() < side))
    sizes.push_back(std::llround(box_growth * sizes.back()));
  const size_t maps = sizes.size() - 1;
  const int64_t ratio = std::clamp<int64_t>(std::llround(quantile_of(s.box_ratios, 0.9)), 2, 5);
  draft.set("method.box_sizes", sizes, "span the boxes of these images");
  draft.set("method.box_ratios", std::vector(maps, ratio));
  draft.set("method.extra_channels", std::vector(maps - 1, 256));
  draft.set("method.extra_widths", std::vector(maps - 1, 128));
}

}  // namespace

std::vector<std::string> task_names() {
  return {"classification", "regression", "multilabel", "segmentation", "detection"};
}

bool is_dense_task(std::string_view task) { return task == "segmentation" || task == "detection"; }

std::vector<int> dense_sides(const StarterInputs& s) {
  // The finest map has a cell for 4 pixels, so a small image gains from being enlarged.
  double side =
      std::min(std::max(s.side, std::min(2 * s.side, 352.0)), s.gpus > 0 ? 1536.0 : 1024.0);
  if (s.wishes.task == "detection") {
    const double wanted = wanted_box_pixels / quantile_of(s.box_sides, small_boxes);
    side = std::min(std::clamp(wanted, 256.0, s.gpus > 0 ? 768.0 : 512.0), 2 * s.side);
  }
  std::vector<int> sides;
  while (sides.empty() || side >= 128) {
    sides.push_back(std::max(in_cells(side), 64));
    side *= 0.8;
  }
  return sides;
}

void sketch_task(Draft& draft, const StarterInputs& s, int side, int size) {
  const std::string& task = s.wishes.task;
  if (task != "classification") draft.set("method.head", task == "detection" ? "ssd" : task);
  if (task == "segmentation") sketch_segmentation(draft, s, side);
  if (task == "detection") sketch_detection(draft, s, side);
  if (task == "multilabel") stretch_crops(draft, size, 0.75, 4 / 3.0);
  if (task == "regression") {
    stretch_crops(draft, size, 1, 1);
    draft.set("augment.jitter", 0, "a target may follow from any of the image's measures");
  }
  // Masks and boxes are mirrored with their image, but a label such as "points left" is not.
  if (!is_dense_task(task) && !s.wishes.is_any_way_up)
    draft.set("augment.flip", 0, "0.5 is better if mirroring cannot change a label");
  if (s.wishes.labelled)
    draft.set("method.validation",
              config::quote(fs::absolute(*s.wishes.labelled).lexically_normal().string()));
}

std::vector<std::string> head_modules(const train::Settings& settings) {
  const std::string& head = settings.config.value("method.head");
  if (head == "ssd") return {"additional_blocks", "loc", "conf"};
  if (head == "regression") return {"regressor"};
  if (head == "multilabel") return {"tagger"};
  if (head == "segmentation") return {"classifier"};
  if (head == "linear") return {"fc"};
  return {"projection_head"};
}

}  // namespace swav::tools
