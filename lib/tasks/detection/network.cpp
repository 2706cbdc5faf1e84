#include "tasks/detection/network.h"

#include <cmath>

#include <ATen/ops/tensor.h>
#include <fmt/ranges.h>

namespace swav::tasks {
namespace {

constexpr int64_t largest_unpadded = 5;  // From this side on, a map loses its edge instead of half.
constexpr int64_t most_default_boxes = 1'000'000;

bool is_padded_after(int64_t side) { return side > largest_unpadded || side < 3; }
int64_t side_after(int64_t side, bool is_padded) { return is_padded ? (side + 1) / 2 : side - 2; }

// SSD300's, as far as they go.
void fill_in(SsdShape& shape, int64_t side, int size) {
  const auto usual = [](std::vector<int64_t> values, size_t count) {
    values.resize(count, values.back());
    return values;
  };
  size_t count = 0;
  for (int64_t own = side; own > 1; own = side_after(own, is_padded_after(own))) ++count;
  if (shape.extra_channels.empty())
    shape.extra_channels =
        usual({512, 512, 256}, shape.box_sizes.size() < 2 ? count : shape.box_sizes.size() - 2);
  const size_t maps = shape.extra_channels.size() + 1;
  if (shape.extra_widths.empty()) shape.extra_widths = usual({256, 256, 128}, maps - 1);
  if (shape.box_ratios.empty()) shape.box_ratios = usual({2, 3, 3, 3, 2}, maps);
  if (shape.box_sizes.empty()) {
    shape.box_sizes = {std::round(0.07 * size)};
    for (size_t i = 0; i < maps; ++i)
      shape.box_sizes.push_back(
          std::round(size * (0.15 + 0.9 * i / std::max<size_t>(maps - 1, 1))));
  }
  if (shape.box_steps.empty() && size == 300 && side == 38 && maps == 6)
    shape.box_steps = {8, 16, 32, 64, 100, 300};
  if (shape.extra_widths.size() != maps - 1 || shape.box_ratios.size() != maps ||
      shape.box_sizes.size() != maps + 1 ||
      (!shape.box_steps.empty() && shape.box_steps.size() != maps)) {
    throw InputError(
        "with {0} extra blocks, method.extra_widths needs {0} numbers, box_ratios and box_steps "
        "{1}, and box_sizes {2}; [] chooses them",
        maps - 1, maps, maps + 1);
  }
}

}  // namespace

void SsdShape::read(config::Section section) {
  section.read("extra_channels", extra_channels,
               "Of each map after the backbone's last; [] is SSD300's, down to a side of 1",
               config::between(1, 8192));
  section.read("extra_widths", extra_widths, "The channels in the middle of those blocks",
               config::between(1, 8192));
  section.read("extra_norm", has_norms,
               "Whether they have batch norm, as in v1.1, or biases, as in MLPerf's");
  section.read("box_sizes", box_sizes,
               "The default boxes' side in pixels on each map, and one more", config::above(0));
  section.read("box_steps", box_steps, "The pixels between them on each map", config::above(0));
  section.read("box_ratios", box_ratios,
               "The most elongated on each map: 3 has the ratios 2 and 3, both ways up",
               config::between(1, 8));
}

std::string SsdShape::yaml() const {
  return fmt::format(
      "{{extra_channels: {}, extra_widths: {}, extra_norm: {}, box_sizes: {}, box_steps: {}, "
      "box_ratios: {}}}",
      extra_channels, extra_widths, has_norms, box_sizes, box_steps, box_ratios);
}

SsdNetwork::SsdNetwork(model::Model& model, SsdShape shape, int size, int64_t classes)
    : shape_(std::move(shape)), crop_size_(size), logits_(classes + 1) {
  int64_t trained_side = model.backbone->map_sides(size).back();
  fill_in(shape_, trained_side, size);
  const nn::Scope scope = model.head_scope();
  int64_t side = model.backbone->map_sides(model.spec.view.size).back();
  int64_t channels = model.backbone->stages().back().channels;
  int64_t total = 0;
  std::vector<BoxMap> maps;
  for (size_t i = 0; i < shape_.box_ratios.size(); ++i) {
    if (i > 0) {
      const bool is_padded = is_padded_after(trained_side);
      kept_.activations += 2.0 * side * side * shape_.extra_widths[i - 1];
      add_extra(scope / fmt::format("additional_blocks.{}", i - 1), channels, is_padded);
      channels = shape_.extra_channels[i - 1];
      trained_side = side_after(trained_side, is_padded);
      side = side_after(side, is_padded);
    }
    if (side < 1)
      throw InputError("images of {} pixels are too small for the detector's maps; use {}",
                       model.spec.view.size, size);
    const bool has_step = !shape_.box_steps.empty() && side == trained_side;
    const BoxMap& map = maps.emplace_back(side, has_step ? shape_.box_steps[i] / size : 1.0 / side,
                                          shape_.box_sizes[i] / size,
                                          shape_.box_sizes[i + 1] / size, shape_.box_ratios[i]);
    if (i > 0) kept_.activations += 2.0 * side * side * channels;
    total += side * side * map.shapes();
    offsets_.emplace_back(scope / fmt::format("loc.{}", i),
                          nn::Convolution::Shape{channels, 4 * map.shapes()});
    confidences_.emplace_back(scope.of(State::Kind::output) / fmt::format("conf.{}", i),
                              nn::Convolution::Shape{channels, logits_ * map.shapes()});
  }
  if (total > most_default_boxes)
    throw InputError("that makes {} default boxes, over the limit of {}; use smaller crops", total,
                     most_default_boxes);
  defaults_.emplace(maps);
  kept_.floats = total * (3.0 * logits_ + 20);  // with the loss's
}

void SsdNetwork::add_extra(const nn::Scope& scope, int64_t inputs, bool is_padded) {
  const auto layer = [&](int place, nn::Convolution::Shape own) {
    own.has_bias = !shape_.has_norms;
    Layer made{{scope.of(State::Kind::hidden) / std::to_string(place), own}};
    if (shape_.has_norms) made.norm.emplace(scope / std::to_string(place + 1), own.outputs);
    return made;
  };
  const int64_t width = shape_.extra_widths[extras_.size()];
  extras_.push_back(
      {layer(0, {.inputs = inputs, .outputs = width, .kernel = 1}),
       layer(shape_.has_norms ? 3 : 2, {.inputs = width,
                                        .outputs = shape_.extra_channels[extras_.size()],
                                        .stride = is_padded ? 2 : 1,
                                        .is_padded = is_padded})});
}

std::array<nn::Value, 2> SsdNetwork::operator()(const nn::Value& map, nn::Pass& pass) const {
  std::vector<nn::Value> offsets;
  std::vector<nn::Value> logits;
  nn::Value x = map.to(pass.type);
  for (size_t i = 0;; ++i) {
    const std::vector<nn::Value> both =
        nn::Convolution::side_by_side({&offsets_[i], &confidences_[i]}, x);
    offsets.push_back(reshape(both[0], {0, 4, -1}));
    logits.push_back(reshape(both[1], {0, logits_, -1}));
    if (i == extras_.size()) break;
    for (const Layer& layer : extras_[i])
      x = layer.norm ? (*layer.norm)(layer.convolution(x), pass, {.relu = true})
                     : relu(layer.convolution(x));
  }
  return {cat(offsets, 2).to(at::kFloat), cat(logits, 2).to(at::kFloat)};
}

std::vector<model::Output> SsdNetwork::boxes_and_scores(const nn::Value& map,
                                                        nn::Pass& pass) const {
  const auto [offsets, logits] = (*this)(map, pass);
  const int64_t count = defaults_->size();
  const at::Tensor own =
      at::tensor(at::ArrayRef(defaults_->middles().front().data(), 4 * count)).view({count, 4});
  const at::Tensor sizes = own.slice(1, 2);
  const nn::Value coded = permute(offsets, {0, 2, 1});
  const nn::Value middles = narrow(coded, 2, 0, 2) * sizes.div(10) + own.slice(1, 0, 2);
  const nn::Value growth = exp(narrow(coded, 2, 2, 2) * 0.2);
  return {{"boxes",
           nn::cat({middles + growth * sizes.mul(-0.5), middles + growth * sizes.mul(0.5)}, 2),
           {count, 4}},
          {"scores", softmax(permute(logits, {0, 2, 1}), 2), {count, logits_}}};
}

}  // namespace swav::tasks
