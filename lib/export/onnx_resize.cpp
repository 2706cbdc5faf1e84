#include "export/onnx_resize.h"

#include <cfloat>

#include <ATen/ops/arange.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/tensor.h>

#include "kernels/image/filter.h"

namespace swav::commands {
namespace {

// As kernels::Resampling, in scalars.
struct Axis {
  OnnxValue length;
  OnnxValue resized;
  OnnxValue offset;
  OnnxValue count;

  OnnxValue step() const { return length / resized; }
};

// [outputs, inputs]: how far each input's middle is from each output's, in inputs.
OnnxValue distances(const OnnxValue& outputs, const OnnxValue& step, const OnnxValue& inputs) {
  return (((outputs + 0.5) * step).reshape({-1, 1}) - (inputs + 0.5)).with("Abs");
}

OnnxValue with_unit_rows(const OnnxValue& weights) {
  return weights / weights.with("ReduceSum", {weights.file->integers({1})});
}

// [count, length]. Both filters are bilinear where they enlarge.
OnnxValue filter_matrix(const Axis& axis, bool shrinks_by_area) {
  const OnnxValue apart =
      distances(axis.count.count_up() + axis.offset, axis.step(), axis.length.count_up());
  const OnnxValue width = axis.step().at_least(1);
  if (shrinks_by_area) return with_unit_rows((width / 2 + 0.5 - apart).at_most(1).at_least(0));

  // In the fixed point of kernels::Filter, so that pixels round as they do there.
  constexpr double one = 1 << kernels::Filter::weight_bits;
  const OnnxValue weights = with_unit_rows((width - apart).at_least(0));
  const std::string across = weights.file->tensor(at::full({}, 1, at::kLong));
  const auto running_sum = [&](int64_t exclusive) {
    return (weights.with("CumSum", {across}, {{"exclusive", exclusive}}) * one + 0.5).with("Floor");
  };
  return (running_sum(0) - running_sum(1)) / one;
}

OnnxValue dense_length(const image::DenseView& view, const std::array<OnnxValue, 2>& lengths,
                       size_t axis) {
  const OnnxValue& own = lengths.at(axis);
  if (view.width > 0) return own.number(axis == 0 ? view.height : view.width);
  if (view.area > 0) return own * (own.number(view.area) / lengths[0] / lengths[1]).with("Sqrt");
  return own * view.zoom;
}

// Down, and then across.
std::vector<Axis> axes_of(const OnnxValue& x, const image::View& view,
                          const std::optional<image::DenseView>& dense) {
  const std::array lengths = {x.extent(2), x.extent(3)};
  std::vector<Axis> axes;
  for (const OnnxValue& length : lengths) {
    if (dense) {
      OnnxValue seen = dense_length(*dense, lengths, axes.size());
      seen = (seen / dense->unit + 0.5).with("Floor").at_least(1) * dense->unit;
      axes.push_back({length, seen, x.number(0), seen});
      continue;
    }
    const OnnxValue size = x.number(view.size);
    if (view.is_whole()) {
      axes.push_back({length, size, x.number(0), size});
    } else {
      const OnnxValue short_side = lengths[0].with("Min", {lengths[1].name});
      const OnnxValue resized = (length * view.resize / short_side).with("Floor");
      axes.push_back({length, resized, ((resized - size) / 2).with("Round"), size});
    }
  }
  return axes;
}

// The program rounds RGB to bytes after each axis that it resizes.
OnnxValue round_like_bytes(const OnnxValue& x, const Axis& axis) {
  constexpr double half = 0.50003;  // An exact half goes up, whatever float32 has made of it.
  const OnnxValue is_resized = (axis.resized - axis.length).with("Abs").at_most(1);
  return x + ((x * 255 + half).with("Floor") / 255 - x) * is_resized;
}

OnnxValue apply_view(OnnxValue x, const std::vector<Axis>& axes, bool is_rgb) {
  x = filter_matrix(axes[0], !is_rgb).with("MatMul", {x.name});
  if (is_rgb) x = round_like_bytes(x, axes[0]);
  x = x.with("MatMul", {filter_matrix(axes[1], !is_rgb).with("Transpose").name});
  return is_rgb ? round_like_bytes(x, axes[1]) : x;
}

// Keys, "Cubic convolution interpolation for digital image processing", 1981, equation 4.
OnnxValue cubic(const OnnxValue& distance, double a) {
  const OnnxValue near = distance.at_most(1);
  const OnnxValue far = distance.at_least(1).at_most(2);
  return (near * (a + 2) - (a + 3)) * near * near + 1 + (((far - 5) * far + 8) * far - 4) * a;
}

// [cells, the table's grid], as PyTorch's bicubic filters.
OnnxValue position_matrix(const PositionTable& table, const OnnxValue& cells,
                          const OnnxValue& offset) {
  formats::OnnxFile& file = *cells.file;
  const OnnxValue step = cells.number(static_cast<double>(table.grid)) / (cells + offset);
  // Without antialiasing, the border is repeated for the filter's two cells beyond it.
  const int64_t margin = table.is_antialiased ? 0 : 2;
  const at::Tensor places = at::arange(-margin, table.grid + margin);
  const OnnxValue apart =
      distances(cells.count_up(), step, {&file, file.tensor(places.to(at::kFloat))});
  if (table.is_antialiased) return with_unit_rows(cubic(apart / step.at_least(1), -0.5));
  const at::Tensor border = at::eye(table.grid).index_select(0, places.clamp(0, table.grid - 1));
  return cubic(apart, -0.75).with("MatMul", {file.tensor(border)});
}

// Of each band of each image. Taking off the largest value first leaves a flat band exactly 0.
OnnxValue z_scores(const OnnxValue& pixels, const OnnxValue& is_missing) {
  const auto known = [&](const OnnxValue& x, double otherwise) {
    return is_missing.with("Where", {x.number(otherwise).name, x.name});
  };
  const auto mean_of = [&](const OnnxValue& x) { return known(x, 0).with("GlobalAveragePool"); };
  const OnnxValue share = mean_of(pixels.number(1));
  const OnnxValue below = pixels - known(pixels, -FLT_MAX).with("GlobalMaxPool");
  const OnnxValue centred = below - mean_of(below) / share;
  return centred / (mean_of(centred * centred) / share).with("Sqrt").at_least(FLT_MIN);
}

}  // namespace

OnnxValue preprocess(const OnnxValue& pixels, const model::Preprocessing& preprocessing,
                     const std::optional<image::DenseView>& dense_view) {
  const auto levels = [&](const std::vector<double>& values) {
    return OnnxValue{pixels.file,
                     pixels.file->tensor(at::tensor(values, at::kFloat).view({-1, 1, 1}))};
  };
  const auto normalise = [&](const OnnxValue& x) {
    return (x - levels(preprocessing.input_mean())) / levels(preprocessing.input_std());
  };
  const std::vector<Axis> axes = axes_of(pixels, preprocessing.view, dense_view);
  if (preprocessing.reading.is_rgb()) {
    // Named, so that a tool can cut the graph here.
    const OnnxValue resized = apply_view(pixels, axes, /*is_rgb=*/true);
    return normalise({pixels.file, pixels.file->node("Identity", {resized.name}, {}, "resized")});
  }

  // What is missing from a band has its mean.
  OnnxValue is_missing = pixels.with("IsNaN").with("Or", {pixels.with("IsInf").name});
  if (const std::optional<double> no_data = preprocessing.reading.no_data)
    is_missing = is_missing.with("Or", {pixels.with("Equal", {levels({*no_data}).name}).name});
  const OnnxValue values =
      preprocessing.reading.has_z_scores ? z_scores(pixels, is_missing) : pixels;
  return apply_view(is_missing.with("Where", {levels({0}).name, normalise(values).name}), axes,
                    /*is_rgb=*/false);
}

OnnxValue resize_positions(const PositionTable& table, const OnnxValue& map) {
  const OnnxValue rows = map.extent(2);
  const OnnxValue columns = map.extent(3);
  const auto grid = static_cast<double>(table.grid);
  // A table that fits is left as it is.
  const OnnxValue offset =
      ((rows - grid).with("Abs") + (columns - grid).with("Abs")).at_most(1) * table.offset;
  OnnxValue x = table.values.reshape({table.grid, -1});
  x = position_matrix(table, rows, offset).with("MatMul", {x.name}).reshape({0, table.grid, -1});
  x = position_matrix(table, columns, offset).with("MatMul", {x.name});
  return x.with("Flatten", {}, {{"axis", 2}}).with("Unsqueeze", {x.file->integers({0})});
}

}  // namespace swav::commands
