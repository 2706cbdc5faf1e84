// Training the anchor-free head: each cell's targets, the loss and the options.

#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>

#include "dataset/reader.h"
#include "tasks/detection/anchor_free_head.h"
#include "tasks/detection/heads.h"
#include "tasks/validation.h"
#include "tasks/windows.h"

namespace swav::tasks {
namespace {

constexpr double sides_per_deviation = 6;  // of the bell over an object
constexpr double least_visible = 0.3;      // An object with less of it in a crop is ignored.
constexpr double box_weight = 2;
constexpr int64_t images_measured = 200;

struct AnchorFreeOptions {
  int width = 64;
  FramingOptions framing;
  ValidationOptions validation;
};

struct CellTarget {
  float label = 0;
  float score = 0;  // a bell that is 1 at the object's middle
  float weight = 1;
  std::array<float, 4> distances = {1, 1, 1, 1};
};

// An object along one axis of a crop, in shares of that.
struct Extent {
  double start;
  double length;
  bool is_in_pieces;

  // One that is longer than a part of an image keeps its true ends, so that a cell's targets do not
  // depend on where the crop cuts it. Any other is clipped.
  static Extent of(double start, double length, bool is_part) {
    const double first = std::max(start, 0.0);
    if (is_part && length > 1) return {start, length, true};
    return {first, std::min(start + length, 1.0) - first, false};
  }

  // A cell's distances to both ends, or in a piece at most half a crop. Nothing if it is outside.
  std::optional<std::array<double, 2>> from(int64_t cell, int64_t cells) const {
    const double before = cell + 0.5 - start * cells + AnchorFreeHead::margin;
    const double after = length * cells + 2 * AnchorFreeHead::margin - before;
    if (before <= 0 || after <= 0) return std::nullopt;
    const double reach = is_in_pieces ? cells / 2.0 : INFINITY;
    return std::array{std::min(before, reach), std::min(after, reach)};
  }
};

// The targets of the cells of one crop. Boxes are in shares of it, and may reach beyond it.
class CellGrid {
 public:
  CellGrid(CellTarget* cells, int64_t columns, int64_t rows, bool is_part)
      : cells_(cells, columns * rows), columns_(columns), rows_(rows), is_part_(is_part) {
    std::ranges::fill(cells_, CellTarget());
  }

  // The share of the object, or of one of its pieces, that is in the crop.
  double visible(const dataset::Box& box) const {
    const double most = is_part_ ? 1 : INFINITY;
    return box.intersection({0, 0, 1, 1}) / std::min(box.width, most) / std::min(box.height, most);
  }

  void ignore(const dataset::Box& box) {
    for_each_in(box, [](CellTarget& cell, const CellTarget& /*own*/) { cell.weight = 0; });
  }

  // A cell goes to the object whose bell is highest there. An object weighs as the square root of
  // its cells, so that large ones do not drown the small.
  void add(const dataset::Box& box) {
    double peak = 0;
    double mass = 0;
    for_each_in(box, [&](CellTarget& /*cell*/, const CellTarget& own) {
      peak = std::max<double>(peak, own.score);
      mass += own.score;
    });
    for_each_in(box, [&](CellTarget& cell, CellTarget own) {
      own.score /= static_cast<float>(peak);
      own.weight = static_cast<float>(std::sqrt(peak / mass));
      if (own.score > cell.score) cell = own;
    });
  }

 private:
  void for_each_in(const dataset::Box& box, const auto& use) {
    const Extent across = Extent::of(box.left, box.width, is_part_);
    const Extent down = Extent::of(box.top, box.height, is_part_);
    const auto off_centre = [](const std::array<double, 2>& ends) {
      return ends[0] / (ends[0] + ends[1]) - 0.5;
    };
    for (int64_t row = 0; row < rows_; ++row) {
      const auto y = down.from(row, rows_);
      for (int64_t column = 0; y && column < columns_; ++column) {
        const auto x = across.from(column, columns_);
        if (!x) continue;
        const double deviations = sides_per_deviation * std::hypot(off_centre(*x), off_centre(*y));
        use(cells_[row * columns_ + column],
            CellTarget{
                .label = static_cast<float>(box.label),
                .score = static_cast<float>(std::exp(-deviations * deviations / 2)),
                .distances = {static_cast<float>(x->front()), static_cast<float>(y->front()),
                              static_cast<float>(x->back()), static_cast<float>(y->back())}});
      }
    }
  }

  std::span<CellTarget> cells_;
  int64_t columns_;
  int64_t rows_;
  bool is_part_;
};

// The loader's workers write the cells' targets, so a step's shapes are fixed.
class CellBoxes : public dataset::Boxes {
 public:
  CellBoxes(const Boxes& boxes, const model::Backbone& backbone, bool has_parts)
      : Boxes(boxes), backbone_(backbone), has_parts_(has_parts) {}

  int64_t bytes(int width, int height) const override {
    return cells_along(width) * cells_along(height) * int64_t{sizeof(CellTarget)};
  }

  void write(int64_t entry, const image::Decoded& decoded, const image::Geometry& geometry,
             uint8_t* out) const override {
    CellGrid grid(reinterpret_cast<CellTarget*>(out), cells_along(geometry.x.count),
                  cells_along(geometry.y.count), has_parts_);
    std::vector<dataset::Box> objects;
    for (const dataset::Box& box : around_crop(entry, decoded, geometry)) {
      const double visible = grid.visible(box);
      if (!(visible > 0)) continue;
      if (box.is_crowd || visible < least_visible) {
        grid.ignore(box);
      } else {
        objects.push_back(box);
      }
    }
    for (const dataset::Box& box : objects) grid.add(box);
  }

 private:
  int64_t cells_along(int pixels) const { return backbone_.map_sides(pixels).front(); }

  const model::Backbone& backbone_;
  bool has_parts_;
};

// Rezatofighi et al.'s generalised IoU, of boxes that are given by their distances [images, 4,
// rows, columns] from one point.
at::Tensor generalised_iou(const at::Tensor& one, const at::Tensor& other) {
  const auto area = [](const at::Tensor& distances) {
    const at::Tensor sides = distances.slice(1, 0, 2).add(distances.slice(1, 2));
    return sides.select(1, 0).mul(sides.select(1, 1));
  };
  const at::Tensor shared = area(one.minimum(other));
  const at::Tensor joined = area(one).add(area(other)).sub(shared);
  return shared.div(joined).add(joined.div(area(one.maximum(other)))).sub(1);
}

std::vector<int64_t> sorted_areas(const dataset::ImageSet& images) {
  const dataset::ImageSet tried = dataset::sample(images, images_measured);
  std::vector<int64_t> areas(tried.size());
  dataset::for_each_readable(tried, [&](int64_t image, dataset::ImageReader& reader) {
    const image::Window extent = tried.tile(image).value_or(image::Tile{}).window;
    const image::Window own = extent.width > 0 ? extent : reader.extent(image);
    areas[image] = int64_t{own.width} * own.height;
  });
  std::erase(areas, 0);
  if (areas.empty()) throw InputError("no image in {} is readable", images.source().string());
  std::ranges::sort(areas);
  return areas;
}

// False if some crops may show a whole image.
bool has_parts(const Context& context) {
  return only_group(context).scale[1] < 1 || context.images.reading().tile > 0;
}

const AnchorFreeHead& attach_head(const AnchorFreeOptions& options, const Context& context) {
  const image::DenseView view = options.framing.choose_view(context, sorted_areas(context.images));
  const image::CropGroup& group = only_group(context);
  const std::vector<dataset::Category>& categories = dataset::Boxes::of(context.images).categories;
  return context.model.attach(std::make_unique<AnchorFreeHead>(
      context.model, categories, options.width, /*has_class_sides=*/categories.size() > 1, view,
      has_parts(context) ? Joining(context.images, view, {1.0 * group.columns(), 1.0 * group.size})
                         : Joining()));
}

class AnchorFree : public methods::Method {
 public:
  AnchorFree(const AnchorFreeOptions& options, const Context& context)
      : ranks_(context.world.all()), head_(attach_head(options, context)) {
    const model::Backbone& backbone = *context.model.backbone;
    context.setup.targets = std::make_shared<CellBoxes>(dataset::Boxes::of(context.images),
                                                        backbone, has_parts(context));
    const image::CropGroup& group = only_group(context);
    const double cells = 1.0 * group.count * backbone.map_sides(group.size).front() *
                         backbone.map_sides(group.columns()).front();
    const int64_t classes = std::ssize(head_.outputs.classes);
    // The pyramid and the towers, and the loss's steps for each class and for the boxes.
    context.setup.kept = {9 * cells * options.width, cells * (12 * classes + 40)};
    context.setup.summary.push_back(fmt::format("classes: {}", classes));
    options.validation.set_up(head_, context);
  }

  // Li et al.'s quality focal loss (2020) on the scores, and the GIoU loss on the boxes.
  at::Tensor loss(const model::Features& features, const Step& step) override {
    const AnchorFreeHead::Cells cells =
        head_({features.maps.begin(), features.maps.end()}, step.pass);
    const at::Tensor& logits = cells.logits.tensor();
    const at::Tensor targets = targets_of(step.batch)
                                   .view({logits.size(0), logits.size(2), logits.size(3), -1})
                                   .permute({0, 3, 1, 2});
    const at::Tensor labels = targets.slice(1, 0, 1);
    const at::Tensor scores = targets.select(1, 1);
    const at::Tensor is_own =
        labels.eq(at::arange(logits.size(1), logits.options()).view({-1, 1, 1}));
    const at::Tensor wanted = scores.unsqueeze(1).mul(is_own);
    const at::Tensor focal =
        at::binary_cross_entropy_with_logits(logits, wanted, {}, {}, at::Reduction::None)
            .mul(logits.sigmoid().sub(wanted).square())
            .sum(1);
    const at::Tensor distances = cells.distances_for(labels.to(at::kLong));
    const at::Tensor misfit = generalised_iou(distances, targets.slice(1, 3)).neg().add(1);
    const at::Tensor sum =
        focal.add(misfit.mul(scores), box_weight).mul(targets.select(1, 2)).sum();
    return global_mean(sum, total_weight(step.batch), ranks_);
  }

  bool is_mean_over_images() const override { return true; }

  // That of the objects, and a little for each crop, since a batch may have none.
  at::Tensor total_weight(const device::Batch& batch) const override {
    const at::Tensor targets = targets_of(batch);
    const at::Tensor& crops = batch.views.front();
    return targets.select(1, 1).dot(targets.select(1, 2)).add(0.25 * crops.size(0) * crops.size(1));
  }

 private:
  // [cells of all crops, the numbers of a CellTarget]
  static at::Tensor targets_of(const device::Batch& batch) {
    return batch.annotations.front()
        .view(at::kFloat)
        .view({-1, sizeof(CellTarget) / sizeof(float)});
  }

  const dist::Group& ranks_;
  const AnchorFreeHead& head_;
};

}  // namespace

Builder read_anchor_free(config::Section section) {
  AnchorFreeOptions options;
  section.read("pyramid_width", options.width, "The channels of the feature pyramid",
               config::between(1, 1024));
  options.framing.read(section);
  options.validation.read(section, {"val_map", "val_map50", "val_map75"}, /*is_dense=*/true);
  return task_builder<AnchorFree>(options, {"detector"}, [options](const LabelledImages& data) {
    return cut_for_training(dataset::Boxes::open(open_whole_images(data), data.annotations,
                                                 {.object_crops = options.framing.object_crops}),
                            data);
  });
}

}  // namespace swav::tasks
