#include "methods/masking.h"

#include <cmath>
#include <numeric>

#include "methods/patch_masks.h"

namespace swav::methods {

void MaskingOptions::read(config::Section section) {
  section.read("mask_ratio", ratio, "Range of the share of a masked crop's patches that are masked",
               config::probability);
  section.read("drop_path", drop_path,
               "Stochastic depth of a transformer: the probability of skipping a branch in its "
               "first block and in its last",
               config::fraction);
}

Masker::Masker(const MaskingOptions& options, bool masks_patches, const Context& context)
    : options_(options), context_(context) {
  const model::Backbone& backbone = *context.model.backbone;
  const bool drops = options.drop_path != MaskingOptions().drop_path;
  if (backbone.transformer_blocks() == 0 && (masks_patches || drops)) {
    context.config.refuse(masks_patches ? "method.ibot_weight" : "method.drop_path",
                          fmt::format("is for transformers, and model.arch is {}; leave it out",
                                      context.model.spec.options.arch));
  }
  if (!masks_patches) return;
  token_ = context.model.head_scope()
               .below(backbone.transformer_blocks() + 1)
               .parameter("ibot.mask_token", {1, backbone.features()}, nn::Init::constant(0));
}

std::vector<nn::Masking> Masker::draw(const Step& step) {
  const std::vector<at::Tensor>& views = step.batch.views;
  std::vector<nn::Masking> masks(views.size());
  if (token_.defined()) masks.front() = {draw_patches(views.front(), step.number), token_};
  if (options_.drop_path == MaskingOptions().drop_path) return masks;
  std::vector<int64_t> counts;
  counts.reserve(views.size());
  for (const at::Tensor& view : views) counts.push_back(view.size(1));
  const at::Tensor branches =
      draw_branches(step.batch.images(), std::reduce(counts.begin(), counts.end()), step.number);
  for (size_t i = 0; const at::Tensor& part : branches.split_with_sizes(counts, 1))
    masks[i++].branch_scales = part;
  return masks;
}

at::Tensor Masker::draw_patches(const at::Tensor& view, int64_t step) {
  const int64_t patch = context_.model.backbone->least_size();
  const int64_t images = view.size(0);
  const PatchMasks masks{.seed = context_.seed,
                         .step = step,
                         .batch_size = context_.batch_size,
                         .crops = view.size(1),
                         .rows = view.size(2) / patch,
                         .columns = view.size(3) / patch,
                         .ratio = options_.ratio};
  std::vector<int64_t> flags;
  std::vector<int64_t> indices;
  std::vector<int64_t> divisors;
  for (int64_t image = 0; image < images; ++image) {
    for (const std::vector<bool>& mask : masks.of(context_.world.rank() * images + image)) {
      for (const bool is_masked : mask) {
        if (is_masked) indices.push_back(std::ssize(flags));
        flags.push_back(is_masked ? 1 : 0);
      }
      divisors.resize(indices.size(), std::ssize(indices) - std::ssize(divisors));
    }
  }
  indices_ = device::upload(indices, context_.device);
  weights_ = device::upload(divisors, context_.device).mul(images * masks.crops).reciprocal();
  return device::upload(flags, context_.device).to(at::kBool).view({images, masks.crops, -1});
}

at::Tensor Masker::draw_branches(int64_t images, int64_t crops, int64_t step) const {
  const int64_t blocks = context_.model.backbone->transformer_blocks();
  const at::Tensor scales =
      device::host_buffer(images * crops * 2 * blocks, at::kFloat, context_.device);
  auto* scale = scales.data_ptr<float>();
  for (int64_t image = 0; image < images; ++image) {
    const auto position = static_cast<uint64_t>(context_.world.rank() * images + image);
    Random random(context_.seed, Purpose::drop_path, {static_cast<uint64_t>(step), position});
    for (int64_t branch = 0; branch < crops * 2 * blocks; ++branch) {
      const int64_t block = branch / 2 % blocks;
      const double chance = std::lerp(options_.drop_path[0], options_.drop_path[1],
                                      1.0 * block / std::max<int64_t>(blocks - 1, 1));
      *scale++ = random.chance(chance) ? 0 : static_cast<float>(1 / (1 - chance));
    }
  }
  return scales.to(context_.device, at::kFloat, /*non_blocking=*/true).view({images, crops, -1});
}

double Masker::mean_masked_patches() const {
  if (!token_.defined()) return 0;
  const image::CropGroup& first = context_.crops.front();
  int64_t crops = 0;
  for (const image::CropGroup& group : context_.crops)
    crops += group.size == first.size ? group.count : 0;
  const double patches = std::pow(context_.model.backbone->map_sides(first.size).back(), 2);
  return std::ceil(0.5 * crops) * patches * std::midpoint(options_.ratio[0], options_.ratio[1]);
}

}  // namespace swav::methods
