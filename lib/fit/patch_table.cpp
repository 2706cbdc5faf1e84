#include "fit/patch_table.h"

#include <cmath>

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "base/random.h"
#include "dataset/survey.h"

namespace swav::commands {
namespace {

constexpr int most_patches_across = 32;
constexpr int64_t kept_components = 192;
constexpr int64_t mixed_components = 64;
constexpr double variance_floor = 0.1;  // a share of the mean variance of those that are kept
// The end of a ViT sees so much around a patch that it takes an unfamiliar layout for a defect.
constexpr double last_stage_variance = 0.5;

class PatchReader : public eval::DenseReader {
 public:
  PatchReader(const std::vector<PatchTable>& tables, const Framing& framing)
      : tables_(tables), framing_(framing) {}

  image::Detail detail() const override { return framing_.detail; }

  std::vector<image::Geometry> windows(const image::Image& image) const override {
    return {framing_.geometry(image)};
  }

  // One table's patches after the other's, each after their count.
  at::Tensor outputs_for(const model::Features& features, nn::Pass& /*pass*/) const override {
    std::vector<at::Tensor> parts;
    for (const PatchTable& table : tables_) {
      const at::Tensor own =
          table.stages.join({features.maps.begin(), features.maps.end()}).tensor();
      parts.push_back(own.new_full({own.size(0), 1}, own.size(1)));
      parts.push_back(own.flatten(1));
    }
    return at::cat(parts, 1);
  }

  // Calls `use` with the image, the table's number, and its [patches, channels] on the device.
  void for_each(const eval::Extractor& extractor, const dataset::ImageSet& images,
                const std::function<void(int64_t, size_t, const at::Tensor&)>& use) const {
    bool has_any = false;
    const auto split = [&](int64_t image, at::Tensor rest) {
      if (!rest.isfinite().all().item<bool>())
        throw Error("the features of {} are not finite; try --precision fp32", images.name(image));
      has_any = true;
      for (size_t table = 0; table < tables_.size(); ++table) {
        const int64_t channels = tables_[table].stages.channels(*extractor.model.backbone);
        const int64_t end = 1 + rest[0].item<int64_t>() * channels;
        use(image, table, rest.slice(0, 1, end).view({-1, channels}));
        rest = rest.slice(0, end);
      }
    };
    const dist::World alone;
    eval::for_each_dense(
        {extractor.model, extractor.hardware, alone, extractor.batch_size, extractor.shows_progress,
         extractor.names_broken},
        *this, images,
        [&](const eval::DenseImage& image) -> std::function<void()> {
          return std::bind_front(split, image.index, image.outputs.front()[0]);
        },
        {}, "looking at the patches of");
    if (!has_any) throw InputError("no image in {} is readable", images.source().string());
  }

 private:
  const std::vector<PatchTable>& tables_;
  const Framing& framing_;
};

struct Moments {
  int64_t count = 0;
  at::Tensor sum = at::zeros({}, at::kDouble);
  at::Tensor products = at::zeros({}, at::kDouble);

  void add(const at::Tensor& rows) {
    const at::Tensor exact = rows.to(at::kDouble);
    count += rows.size(0);
    sum = sum.add(exact.sum(0).cpu());
    products = products.add(exact.t().mm(exact).cpu());
  }
};

// Each stage gets a variance of 1 in all, but the last of more than two gets less. The main
// components are then kept as they are. A defect is new, so it may lie in any of the others, which
// are mixed at random into a few.
void fit_whitening(const Moments& moments, at::IntArrayRef channels, PatchTable& table) {
  const at::Tensor mean = moments.sum.div(moments.count);
  const at::Tensor covariance = moments.products.div(moments.count).sub(mean.outer(mean));
  const at::Tensor scales = covariance.diagonal().clone();
  for (const at::Tensor& stage : scales.split_with_sizes(channels))
    stage.fill_(stage.sum().clamp_min(1e-12).rsqrt());
  if (channels.size() > 2) scales.slice(0, -channels.back()).mul_(std::sqrt(last_stage_variance));
  auto [variances, components] = at::linalg_eigh(covariance.mul(scales.outer(scales)));
  variances = variances.flip(0).clamp_min(0);
  const double floor =
      variance_floor * variances.slice(0, 0, kept_components).mean().item<double>();
  at::Tensor weight = components.flip(1).div(variances.add(floor + 1e-6).sqrt()).t();
  if (const int64_t rest = weight.size(0) - kept_components; rest > mixed_components) {
    Random random(0, Purpose::sampling);
    std::vector<double> signs(mixed_components * rest);
    for (double& sign : signs) sign = (random.chance(0.5) ? 1 : -1) / std::sqrt(rest);
    weight = at::cat(
        {weight.slice(0, 0, kept_components),
         at::tensor(signs, at::kDouble).view({-1, rest}).mm(weight.slice(0, kept_components))});
  }
  weight = weight.mul(scales);
  table.weight = weight.to(at::kFloat).contiguous();
  table.bias = weight.mv(mean).neg().to(at::kFloat);
}

// `tables` have their whitening, and no patches yet.
std::vector<PatchTable> filled(std::vector<PatchTable> tables, const eval::Extractor& extractor,
                               const Framing& framing, const dataset::ImageSet& images) {
  std::vector<std::vector<at::Tensor>> parts(tables.size());
  PatchReader(tables, framing)
      .for_each(extractor, images, [&](int64_t image, size_t number, const at::Tensor& patches) {
        PatchTable& table = tables[number];
        const at::Device device = patches.device();
        parts[number].push_back(
            at::linear(patches, table.weight.to(device), table.bias.to(device)).cpu());
        table.images.push_back(image);
        table.starts.push_back(table.starts.back() + patches.size(0));
      });
  for (size_t table = 0; table < tables.size(); ++table)
    tables[table].features = at::cat(std::exchange(parts[table], {}));
  return tables;
}

}  // namespace

double median_side(const dataset::ImageSet& images) {
  const dataset::Survey survey = dataset::survey(dataset::sample(images, 100), 4);
  return std::sqrt(1.0 * survey.widths.quantile(0.5) * survey.heights.quantile(0.5));
}

int detailed_size(const model::Model& model, tasks::PatchStages stages, double side) {
  const int own = model.spec.view.size;
  if (model.spec.is_size_chosen) return own;
  const int stride = stages.stride(*model.backbone);
  return std::max(own, stride * std::min<int>(std::lround(side / stride), most_patches_across));
}

formats::Tensors PatchTable::tensors(double scale) const {
  const std::string module = tasks::PatchFeatures::module;
  return {{module + ".weight", weight.mul(scale)}, {module + ".bias", bias.mul(scale)}};
}

std::vector<PatchTable> collect_patches(const eval::Extractor& extractor,
                                        const std::vector<tasks::PatchStages>& choices,
                                        const Framing& framing, const dataset::ImageSet& images,
                                        const dataset::ImageSet& examples) {
  std::vector<PatchTable> tables;
  tables.reserve(choices.size());
  for (const tasks::PatchStages stages : choices) tables.push_back({.stages = stages});
  eval::Extractor quiet = extractor;
  quiet.shows_progress = quiet.names_broken = false;
  std::vector<Moments> moments(tables.size());
  PatchReader(tables, framing)
      .for_each(quiet, examples, [&](int64_t /*image*/, size_t table, const at::Tensor& patches) {
        moments[table].add(patches);
      });
  for (size_t table = 0; table < tables.size(); ++table)
    fit_whitening(moments[table], choices[table].channels_of_each(*extractor.model.backbone),
                  tables[table]);
  return filled(std::move(tables), extractor, framing, images);
}

PatchTable collect_patches_like(const PatchTable& like, const eval::Extractor& extractor,
                                const Framing& framing, const dataset::ImageSet& images) {
  return filled({{like.stages, like.weight, like.bias}}, extractor, framing, images).front();
}

}  // namespace swav::commands
