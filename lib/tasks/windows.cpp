#include "tasks/windows.h"

#include <cmath>
#include <numeric>

namespace swav::tasks {
namespace {

constexpr int longest_pass = 1536;  // pixels a side, of the image and of the model's view of it
constexpr int pass_overlap = 8;  // A pass gives way to its neighbours over an eighth of its side.

const weights::Key<weights::Numbers> view_key(
    "dense_view", "The zoom, area, width and height at which it sees an image; 0 if unused");

std::vector<Span> cut_axis(int length, double zoom, bool is_fixed) {
  const int most = std::max(static_cast<int>(longest_pass / std::max(zoom, 0.5)), 2 * pass_overlap);
  if (length <= most || (is_fixed && length <= 4 * longest_pass)) return {{0, length, 0, length}};
  const int margin = most / pass_overlap;
  std::vector<Span> parts;
  for (int kept = 0; kept < length; kept += most - 2 * margin)
    parts.push_back({std::clamp(kept - margin, 0, length - most), most, kept,
                     std::min(kept + most - 2 * margin, length)});
  return parts;
}

}  // namespace

std::vector<std::array<Span, 2>> cut_windows(const image::DenseView& view,
                                             const image::Image& image) {
  const auto [across, down] = view.zooms(image.width, image.height);
  std::vector<std::array<Span, 2>> parts;
  for (const Span& y : cut_axis(image.height, down, view.width > 0)) {
    for (const Span& x : cut_axis(image.width, across, view.width > 0)) parts.push_back({y, x});
  }
  return parts;
}

std::vector<image::Geometry> window_geometries(const image::DenseView& view,
                                               const image::Image& image) {
  const auto [across, down] = view.zooms(image.width, image.height);
  std::vector<image::Geometry> all;
  for (const auto& [y, x] : cut_windows(view, image)) {
    all.push_back(image::stretch({x.start, y.start, x.length, y.length},
                                 view.in_units(x.length * across), view.in_units(y.length * down)));
  }
  return all;
}

// Training scales a crop by its image's area, which for images of one size is a fixed zoom.
image::DenseView FramingOptions::choose_view(const Context& context,
                                             std::span<const int64_t> areas) const {
  const image::CropGroup& group = only_group(context);
  const double seen = group.size * group.columns() / std::midpoint(group.scale[0], group.scale[1]);
  see_whole_images(context.model);
  const bool has_tiles = std::exchange(context.model.spec.reading.tile, 0) > 0;
  if (!view.empty()) return {.width = 1.0 * view[0], .height = 1.0 * view[1]};
  if (has_tiles) {
    for (int64_t image = 0; image < context.images.size(); ++image) {
      if (const auto tile = context.images.tile(image))
        return {.zoom = std::sqrt(seen / tile->window.width / tile->window.height)};
    }
  }
  if (areas[areas.size() * 9 / 10] > 1.2 * areas[areas.size() / 10]) return {.area = seen};
  return {.zoom = std::sqrt(seen / areas[areas.size() / 2])};
}

// That is so if each map is half the size of the one before.
image::DenseView fitted_to(const model::Backbone& backbone, image::DenseView view) {
  view.unit = view.width > 0 ? backbone.least_size() : backbone.size_multiple();
  return view;
}

void store_view(const image::DenseView& view, formats::Metadata& metadata) {
  view_key.set(metadata, {view.zoom, view.area, view.width, view.height});
}

std::optional<image::DenseView> stored_view(const weights::Weights& weights,
                                            const model::Model& model) {
  const weights::Numbers numbers = view_key.in(weights.metadata).value_or(weights::Numbers());
  if (numbers.size() != 4) return std::nullopt;
  const int size = model.spec.view.size;
  const double zoom = size / weights::keys::image_size.in(weights.metadata).value_or(size);
  return image::DenseView{zoom * numbers[0], zoom * zoom * numbers[1], zoom * numbers[2],
                          zoom * numbers[3]};
}

void FramingOptions::read(config::Section section) {
  section.read(
      "object_crops", object_crops,
      "The share of the crops that are drawn around an object, of each class equally often",
      config::probability);
  section
      .read("view", view,
            "The width and height that a whole image is scored at; [] is the scale of training",
            config::between(1, 4096))
      .harmless();
  if (!view.empty() && view.size() != 2)
    section.reject("view", "must be a width and a height, such as [1024, 512]");
}

int part_size(const InitInputs& inputs, int side) {
  return inputs.in_patches(std::min(in_cells(0.6 * side), inputs.has_gpu ? 512 : 224));
}

void propose_parts(config::Builder& config, const InitInputs& inputs, int side) {
  const int crop = part_size(inputs, side);
  const double share = std::min(std::pow(1.0 * crop / side, 2), 2 / 3.0);
  config.set("augment.crops",
             fmt::format("[{{size: {}, scale: [{:.3g}, {:.3g}]}}]", crop, 0.5 * share, 1.5 * share),
             "`swav-train preview` shows them");
  config.set("augment.ratio", "[0.9, 1.1]");
}

void propose_object_crops(config::Builder& config, const InitInputs& inputs, double share) {
  if (!inputs.annotations.are_objects_rare) return;
  config.set("method.object_crops", share, "few random crops would show an object");
  config.set("augment.ratio", "[0.6, 1.67]", "a few objects must stand for every shape");
  if (inputs.has_batch_statistics)
    config.set("model.norm", "frozen", "such batches are unlike the images as a whole");
}

}  // namespace swav::tasks
