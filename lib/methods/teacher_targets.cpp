#include "methods/teacher_targets.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>

#include "base/counter.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/related.h"

namespace swav::methods {
namespace {

constexpr uint64_t half_of_key = 0xffff'ffff;  // is for the images, and the other for the teachers

// The first chunk, a random sample, also yields the whitening.
constexpr int64_t chunk_images = 2048;
// With as many whitened components as images, all targets would be equally far apart.
constexpr int64_t images_for_a_component = 4;
constexpr double least_variance = 1e-6;  // as a share of the largest; less is rounding

// The `number`th of the eight orientations of a square, of uint8 [images, crops, size, size, 3].
at::Tensor oriented(at::Tensor views, int number) {
  if ((number & 1) != 0) views = views.flip(3);
  if ((number & 2) != 0) views = views.flip(2);
  return ((number & 4) != 0 ? views.transpose(2, 3) : views).contiguous();
}

// [columns, dimensions]: the main components of centred rows, each over its standard deviation to
// the `power`. They come from the rows' Gram matrix, whose size the chunk bounds.
at::Tensor whitening_of(const at::Tensor& rows, int64_t dimensions, double power) {
  const int64_t count = std::min(
      {dimensions, rows.size(0), std::max<int64_t>(rows.size(0) / images_for_a_component, 2)});
  const auto [all_values, all_vectors] = at::linalg_eigh(rows.mm(rows.t()));
  const at::Tensor values = all_values.flip(0).slice(0, 0, count).clamp_min(1e-30);
  const at::Tensor axes = rows.t().mm(all_vectors.flip(1).slice(1, 0, count)).div(values.sqrt());
  const at::Tensor shares = values.div(values[0]);
  // A component's sign is arbitrary, and must not depend on the processor.
  const at::Tensor signs = axes.pow(3).sum(0).sign();
  const at::Tensor all = at::zeros({rows.size(1), dimensions}, rows.options());
  all.slice(1, 0, count)
      .copy_(axes.mul(signs).mul(shares.pow(-power / 2)).masked_fill(shares.lt(least_variance), 0));
  return all;
}

}  // namespace

void TargetOptions::read(config::Section section) {
  section.read("stages", stages,
               "The teacher's stages that an image's target draws on; a ViT's are its quarters",
               config::between(1, 4));
  if (stages.empty()) section.reject("stages", "needs a stage, such as [4] for the last alone");
  section.read(
      "turns", orientations,
      "Average over this many orientations of the image: 2 adds a flip, and 8 all rotations too",
      config::between(1, 8));
  section.read("whitening", whitening,
               "0 only centres the targets; 1 gives all their components the same weight",
               config::probability);
  section.read("target_dim", dimensions, "The main components that a target keeps",
               config::between(2, 4096));
}

TeacherTargets::TeacherTargets(TargetOptions options, std::vector<const Teacher*> teachers,
                               const Context& context)
    : options_(std::move(options)),
      teachers_(std::move(teachers)),
      context_(context),
      share_(dist::Share::of(context.images.size(), context.world.all())) {
  for (const Teacher* teacher : teachers_) {
    const model::Model& model = teacher->model();
    for (const int64_t stage : options_.stages)
      widths_.push_back(model.backbone->stages().at(stage - 1).summary);
  }
  const int64_t width = std::reduce(widths_.begin(), widths_.end());
  State& state = context.model.state;
  mean_ = state.add({"method.mean", at::zeros({width}, context.on_device(at::kFloat))});
  projection_ = state.add({"method.projection",
                           at::zeros({width, options_.dimensions}, context.on_device(at::kFloat))});
  bank_ = state.add(
      {.name = "method.targets",
       .tensor = at::zeros({share_.count, options_.dimensions}, context.on_device(at::kHalf)),
       .sharding = State::Sharding{.total = context.images.size()}});
  filled_ = state.add({"method.filled", at::zeros({2}, at::kLong)});
  context.setup.summary.push_back(fmt::format("teacher's targets: {:.1f} MB over all ranks",
                                              2e-6 * context.images.size() * options_.dimensions));
}

uint64_t TeacherTargets::key_of_teachers() const {
  Hasher hasher;
  hasher.add(fmt::format("{} {} {}", options_.stages, options_.orientations, options_.whitening));
  for (const Teacher* teacher : teachers_) {
    const model::Model& model = teacher->model();
    hasher.add(fmt::format("{} {}", model.spec.metadata(), model.spec.view.resize));
    for (const auto& [name, tensor] : model.backbone_tensors())
      hasher.add(formats::bytes_of(tensor.cpu().contiguous()));
  }
  return hasher.value();
}

// Each rank reads the files of its share. The sum is the same however they are shared out.
uint64_t TeacherTargets::key_of_images() const {
  const dataset::ImageSet& images = context_.images;
  std::vector<int64_t> own;
  for (int64_t image = share_.begin; image < share_.end(); ++image) {
    if (image == 0 || images.file_number(image) != images.file_number(image - 1))
      own.push_back(image);  // a scene once
  }
  uint64_t sum = 0;
  context_.world.sharing_outages([&] {
    for (size_t i = 0; const uint64_t digest : dataset::file_digests(images.subset(own)))
      sum += digest * (2 * own[i++] + 1);
  });
  const at::Tensor total = at::full({}, static_cast<int64_t>(sum & half_of_key), at::kLong);
  context_.world.host().sum(total);
  const image::Reading& reading = images.reading();
  const std::string units =
      reading.has_units_of({}) ? "" : fmt::format("{} {}", reading.windows, reading.has_z_scores);
  return total.item<int64_t>() +
         hash(fmt::format("{}{} {} {} {} {}", units, context_.model.spec.input_metadata(),
                          reading.chosen(), reading.mean, reading.stddev, reading.rgb_bands));
}

void TeacherTargets::fill(const Preparation& preparation) {
  if (preparation.is_for_timing) {
    bank_.fill_(1 / std::sqrt(options_.dimensions));
    return;
  }
  int64_t& done = filled_.data_ptr<int64_t>()[1];
  if (!std::exchange(is_checked_, true)) {
    const uint64_t key = (key_of_teachers() & ~half_of_key) | (key_of_images() & half_of_key);
    const uint64_t changed =
        key ^ std::exchange(*filled_.data_ptr<int64_t>(), static_cast<int64_t>(key));
    if (changed != 0) done = 0;
    // With other images alone the whitening stays, so that the student's head still fits.
    if (changed > half_of_key) projection_.zero_();
  }
  const int64_t total = context_.images.size();
  if (done == total) return;
  log::info("the teacher looks at {}, once", count_of(total - done, "image"));
  if (done == 0) bank_.zero_();
  const Permutation order(total, Random(context_.seed, Purpose::sampling));
  Counter counter("the teacher has seen", total);
  while (done < total) {
    std::vector<int64_t> images(std::min(chunk_images, total - done));
    for (int64_t i = 0; i < std::ssize(images); ++i) images[i] = order[done + i];
    std::ranges::sort(images);
    const eval::FeatureBatch chunk = summarise_chunk(
        images, preparation.hardware, [&](int64_t seen) { counter.show(done + seen); });
    if (done == 0 && chunk.images.empty()) {
      throw InputError(
          "the teacher can read none of {} in {}; see what is wrong with `swav-train scan`",
          count_of(std::ssize(images), "image"), context_.images.source().string());
    }
    if (done == 0 && !projection_.any().item<bool>()) fit(chunk.features);

    const auto begin = std::ranges::lower_bound(chunk.images, share_.begin);
    std::vector<int64_t> places(begin, std::ranges::lower_bound(chunk.images, share_.end()));
    for (int64_t& place : places) place -= share_.begin;
    const at::Tensor targets = nn::unit_length(chunk.features.sub(mean_).mm(projection_));
    bank_.index_copy_(
        0, device::upload(places, context_.device),
        targets.narrow(0, begin - chunk.images.begin(), std::ssize(places)).to(at::kHalf));
    done += std::ssize(images);
    preparation.may_save();
  }
}

at::Tensor TeacherTargets::summarise(const model::Model& teacher, const at::Tensor& views,
                                     nn::Pass& pass) const {
  at::Tensor sum;
  for (int number = 0; number < options_.orientations; ++number) {
    const model::Features features =
        teacher.encode(std::array{oriented(views, number)}, pass, model::Want::summaries);
    std::vector<at::Tensor> chosen;
    chosen.reserve(options_.stages.size());
    for (const int64_t stage : options_.stages) chosen.push_back(features.summaries.at(stage - 1));
    sum = number == 0 ? at::cat(chosen, 1) : sum.add(at::cat(chosen, 1));
  }
  return sum.div(options_.orientations);
}

// Every rank gets the summaries of all that are readable.
eval::FeatureBatch TeacherTargets::summarise_chunk(
    std::span<const int64_t> images, const device::Hardware& hardware,
    const std::function<void(int64_t)>& progress) const {
  const dataset::ImageSet chunk = context_.images.subset(images);
  const at::Tensor rows = at::zeros({chunk.size(), mean_.size(0)}, mean_.options());
  const at::Tensor readers = at::zeros({chunk.size()}, at::kLong);  // the teachers that read each
  int64_t column = 0;
  int64_t seen = 0;
  for (const Teacher* teacher : teachers_) {
    const model::Model& model = teacher->model();
    // Training names the broken images.
    eval::Extractor extractor{.model = model,
                              .hardware = hardware,
                              .world = context_.world,
                              .batch_size = eval::inference_batch(model, hardware.device),
                              .names_broken = false};
    extractor.summarise = [&](const at::Tensor& views, nn::Pass& pass) {
      return summarise(model, views, pass);
    };
    int64_t width = 0;
    for (const int64_t stage : options_.stages)
      width += model.backbone->stages().at(stage - 1).summary;
    extractor.for_each_batch(chunk, [&](const eval::FeatureBatch& batch) {
      if (batch.images.empty()) return;
      rows.narrow(1, column, width)
          .index_copy_(0, device::upload(batch.images, hardware.device), batch.features);
      for (const int64_t image : batch.images) ++readers.data_ptr<int64_t>()[image];
      seen += std::ssize(batch.images);
      progress(std::min(seen * context_.world.size() / std::ssize(teachers_), chunk.size()));
    });
    column += width;
  }
  context_.world.all().sum(rows);
  context_.world.host().sum(readers);
  if (!rows.isfinite().all().item<bool>())
    throw Error(
        "the teacher's features are not finite; check method.teacher, or try precision=fp32");

  eval::FeatureBatch all;
  std::vector<int64_t> kept;
  for (int64_t row = 0; row < chunk.size(); ++row) {
    if (readers.const_data_ptr<int64_t>()[row] < std::ssize(teachers_)) continue;
    kept.push_back(row);
    all.images.push_back(images[row]);
  }
  all.features = rows.index_select(0, device::upload(kept, hardware.device));
  return all;
}

// Each summary gets the same total variance, so that no stage or teacher drowns the others.
void TeacherTargets::fit(const at::Tensor& rows) {
  context_.world.on_lead([&] {
    const at::Tensor sample = rows.cpu().to(at::kDouble);
    const at::Tensor centred = sample.sub(sample.mean(0));
    std::vector<at::Tensor> parts;
    for (const at::Tensor& part : centred.split_with_sizes(widths_, 1))
      parts.push_back(part.norm().add(1e-12).reciprocal().expand({part.size(1)}));
    const at::Tensor scales = at::cat(parts);
    mean_.copy_(sample.mean(0));
    projection_.copy_(whitening_of(centred.mul(scales), options_.dimensions, options_.whitening)
                          .mul(scales.unsqueeze(1)));
  });
  context_.world.all().broadcast(mean_, 0);
  context_.world.all().broadcast(projection_, 0);
}

at::Tensor TeacherTargets::of(std::span<const int64_t> images) const {
  const dist::Group& ranks = context_.world.all();
  const at::Tensor wanted =
      ranks.gather(device::upload(images, context_.device)).flatten().sub(share_.begin);
  const at::Tensor own = wanted.clamp(0, share_.count - 1);
  const at::Tensor rows =
      bank_.index_select(0, own).to(at::kFloat).masked_fill(own.ne(wanted).unsqueeze(1), 0);
  ranks.sum(rows);
  return rows.narrow(0, ranks.rank() * std::ssize(images), std::ssize(images));
}

}  // namespace swav::methods
