#include "ops/normalise.h"

#include <ATen/ops/empty.h>

#include "ops/backend.h"

namespace swav::ops {
namespace {

// A channel at a time, because a tensor of means would have to be copied to the device.
at::Tensor reference_normalise(const at::Tensor& pixels, const std::array<double, 3>& mean,
                               const std::array<double, 3>& stddev, at::ScalarType type) {
  const at::Tensor values = pixels.to(at::kFloat).div_(255);
  for (int channel = 0; channel < 3; ++channel) {
    values.select(3, channel).sub_(mean.at(channel)).div_(stddev.at(channel));
  }
  return values.to(type);
}

at::Tensor fused_normalise(const at::Tensor& pixels, const std::array<double, 3>& mean,
                           const std::array<double, 3>& stddev, at::ScalarType type) {
  Launch launch(pixels.device());
  at::Tensor values = at::empty(pixels.sizes(), pixels.options().dtype(type));
  kernels::Normalise job{.pixels = pixels.data_ptr<uint8_t>(),
                         .output = values.data_ptr(),
                         .type = *kernel_type(type),
                         .count = pixels.numel()};
  for (int channel = 0; channel < 3; ++channel) {
    job.scale[channel] = static_cast<float>(1 / (255 * stddev.at(channel)));
    job.shift[channel] = static_cast<float>(-mean.at(channel) / stddev.at(channel));
  }
  bodies_for(pixels).normalise(launch, job);
  return values;
}

}  // namespace

at::Tensor normalise(const at::Tensor& pixels, const std::array<double, 3>& mean,
                     const std::array<double, 3>& stddev, at::ScalarType type) {
  TORCH_CHECK(pixels.dim() == 4 && pixels.size(3) == 3 && pixels.scalar_type() == at::kByte,
              "normalise needs uint8 pixels [N, H, W, 3], got ", pixels.scalar_type(), " ",
              pixels.sizes());
  const at::Tensor dense = pixels.contiguous();
  const bool is_fused =
      fused(Kernel::normalise, pixels.device()) && kernel_type(type) && pixels.numel() > 0;
  auto* run = is_fused ? fused_normalise : reference_normalise;
  return run(dense, mean, stddev, type).permute({0, 3, 1, 2});
}

}  // namespace swav::ops
