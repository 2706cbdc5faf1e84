#include "quantise/quantise.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>
#include <nlohmann/json.hpp>

#include "base/counter.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "dataset/reader.h"
#include "dataset/survey.h"
#include "eval/dense.h"
#include "export/export.h"
#include "quantise/int8_backbone.h"

namespace swav::commands {
namespace {

using Inputs = std::span<const at::Tensor>;
using OutputRows = std::vector<at::Tensor>;  // [rows, columns] for each output of the file

constexpr int64_t least_images = 16;
constexpr int64_t most_images = 128;
constexpr int64_t most_input_bytes = 256 << 20;
constexpr size_t images_to_rank_layers = 4;
constexpr int64_t most_rows_of_an_image = 4096;

// Normalised, as the backbone sees them, and in a random order. A dense head's are one window each.
std::vector<at::Tensor> read_inputs(const dataset::ImageSet& images,
                                    const eval::Extractor& extractor) {
  const model::Model& model = extractor.model;
  const eval::TaskHead* task = eval::task_head(model);
  const eval::DenseHead* dense = task ? task->dense() : nullptr;
  dataset::ImageReader reader(images);
  Random random(0, Purpose::sampling);
  const Permutation order(images.size(), random);
  std::vector<at::Tensor> inputs;
  for (int64_t i = 0, bytes = 0; i < images.size(); ++i) {
    if (std::ssize(inputs) >= least_images && bytes > most_input_bytes) break;
    try {
      const image::Image& picture =
          reader(order[i], dense ? dense->detail() : image::detail_for(model.spec.view)).image;
      const std::vector<image::Geometry> windows =
          dense ? dense->windows(picture)
                : std::vector{image::crop_for(model.spec.view, picture).geometry};
      const at::Tensor view =
          eval::render_window(picture, windows.at(i % windows.size()), model.spec.reading);
      bytes += static_cast<int64_t>(inputs.emplace_back(model.input_of(view, at::kFloat)).nbytes());
    } catch (const image::BrokenImage& broken) {
      extractor.leave_out(std::array{dataset::Broken{order[i], broken.what()}}, images);
    }
  }
  if (std::ssize(inputs) < least_images) {
    throw InputError(
        "--int8 needs at least {} images like those that the model will see, but {} "
        "has {}",
        least_images, images.source().string(), count_of(std::ssize(inputs), "readable one"));
  }
  return inputs;
}

// A row for each pixel or cell of one image's output, or else a single row.
at::Tensor output_rows(at::Tensor values, const std::vector<int64_t>& shape) {
  int64_t rows = 1;
  for (int64_t dim = 1; const int64_t extent : shape) {
    if (extent == model::Output::any || extent == model::Output::cells) {
      rows *= values.size(dim);
      values = values.movedim(dim, 0);
    }
    ++dim;
  }
  // An odd step does not keep to a few columns of a map.
  return values.reshape({rows, -1}).slice(0, 0, rows, rows / most_rows_of_an_image | 1).clone();
}

// What the model's ONNX file would give.
OutputRows outputs_of(const model::Model& model, Inputs inputs) {
  const Network network(model);
  std::vector<nn::Graph::Name> names(network.outputs.size());
  std::ranges::transform(network.outputs, names.begin(),
                         [](const model::Output& output) { return output.value.name(); });
  std::vector<std::vector<at::Tensor>> parts(names.size());
  for (const at::Tensor& input : inputs) {
    for (size_t i = 0; const nn::Value& value : nn::replay(network.graph, input, names)) {
      parts[i].push_back(output_rows(value.tensor(), network.outputs[i].shape));
      ++i;
    }
  }
  OutputRows joined(parts.size());
  std::ranges::transform(parts, joined.begin(), [](const auto& each) { return at::cat(each); });
  return joined;
}

// Of the worst output. `got` may be of the first images alone. Unlike a cosine, R² does not look
// good merely because all the images are alike.
double r_squared(const OutputRows& got, const OutputRows& want) {
  double least = 1;
  for (size_t i = 0; i < want.size(); ++i) {
    const at::Tensor errors = got[i].sub(want[i].slice(0, 0, got[i].size(0)));
    const auto error = errors.square().mean().item<double>();
    const auto variance = want[i].sub(want[i].mean(0)).square().mean().item<double>();
    if (error != 0)
      least = std::min(least, std::isfinite(error) ? 1 - error / variance : -HUGE_VAL);
  }
  return least;
}

// Leaves in float32 the layers that do most harm, as few as will do. Returns how many are int8.
int64_t choose_layers(quantise::Int8Backbone& backbone, const model::Model& model, Inputs inputs,
                      double least_r2) {
  const OutputRows want = outputs_of(model, inputs);
  const auto r2_with = [&](std::span<const int64_t> layers, Inputs some) {
    backbone.choose(layers);
    return r_squared(outputs_of(model, some), want);
  };
  std::vector<int64_t> layers(backbone.layer_count());
  std::iota(layers.begin(), layers.end(), 0);
  if (r2_with(layers, inputs) >= least_r2) return backbone.layer_count();

  log::info("not all {} can be int8; finding those that must stay in float32",
            count_of(backbone.layer_count(), "layer"));
  Counter counter(backbone.layer_count(), [](int64_t done, const std::string& time_left) {
    return fmt::format("tried {} alone, {} left", count_of(done, "layer"), time_left);
  });
  std::vector<double> alone;
  alone.reserve(layers.size());
  for (const int64_t layer : layers) {
    alone.push_back(r2_with(std::array{layer}, inputs.first(images_to_rank_layers)));
    counter.show(layer + 1);
  }
  std::ranges::stable_sort(layers, std::greater(), [&](int64_t layer) { return alone[layer]; });
  const auto counts = std::views::iota(int64_t{1}, backbone.layer_count());
  const int64_t count = std::ranges::partition_point(
                            counts,
                            [&](int64_t first) {
                              return r2_with(std::span(layers).first(first), inputs) >= least_r2;
                            }) -
                        counts.begin();
  backbone.choose(std::span(layers).first(count));
  return count;
}

// The metrics that are not of single classes.
std::string side_by_side(const Json& floats, const Json& int8) {
  std::string table = fmt::format("\n{:<28}{:>9}{:>9}\n", "", "float32", "int8");
  for (const auto& [name, value] : floats.items()) {
    if (!value.is_number() || name.find('/') != std::string::npos) continue;
    table += fmt::format("{:<28}{:>9.5g}{:>9.5g}\n", name, value.get<double>(),
                         int8.at(name).get<double>());
  }
  return table;
}

}  // namespace

std::string convert_to_int8(const Int8Request& request, model::Model& model,
                            const device::Hardware& hardware, const dist::World& world) {
  const c10::NoGradGuard no_gradients;
  const eval::Extractor extractor{model, hardware, world, eval::inference_batch(model, at::kCPU),
                                  /*shows_progress=*/true};
  const dataset::ImageSet all = dataset::ImageSet::open(request.images).read_as(model.spec.reading);
  for (const std::string& note : all.notes()) log::warn("{}", note);
  ScoreRequest scoring = request.scoring;
  scoring.calibration = dataset::sample(all, most_images);
  const std::vector<at::Tensor> inputs = read_inputs(*scoring.calibration, extractor);
  const bool is_scored = !scoring.test.empty();
  if (is_scored && !eval::task_head(model)) scoring.train = request.images;
  const Json float_scores = is_scored ? score_fields(scoring, extractor) : Json();

  // Half set the ranges, a quarter choose the layers, and the rest judge the result.
  const size_t quarter = inputs.size() / 4;
  const Inputs held_out = Inputs(inputs).last(quarter);
  const OutputRows want = outputs_of(model, held_out);
  auto made = std::make_unique<quantise::Int8Backbone>(
      model, Inputs(inputs).first(inputs.size() - 2 * quarter));
  quantise::Int8Backbone& backbone = *made;
  model.backbone = std::move(made);
  const int64_t count = choose_layers(
      backbone, model, Inputs(inputs).last(2 * quarter).first(quarter), request.least_r2);
  if (count == 0) {
    throw InputError(
        "no layer can be int8 with an R² of {} on {}; give images that differ more from each "
        "other, lower --min-r2, or leave out --int8",
        request.least_r2, request.images.string());
  }
  std::string report = fmt::format(
      "{} of the backbone's {} are int8. On {} that calibration did not use, the outputs have an "
      "R² of {:.3f} with float32's.\n",
      count, count_of(backbone.layer_count(), "layer"), count_of(std::ssize(held_out), "image"),
      r_squared(outputs_of(model, held_out), want));
  if (is_scored) {
    scoring.uses_cache = false;  // It holds the float32 features of these weights.
    report += side_by_side(float_scores, score_fields(scoring, extractor));
  } else {
    log::info("add --test with labelled images, to see what that costs in accuracy");
  }
  return report;
}

}  // namespace swav::commands
