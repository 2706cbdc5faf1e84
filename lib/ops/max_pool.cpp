#include "ops/max_pool.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d.h>
#include <torch/csrc/autograd/custom_function.h>

#include "ops/backend.h"

namespace swav::ops {
namespace {

// It keeps a byte for each output, where ATen's keeps the input and eight bytes.
struct MaxPool : torch::autograd::Function<MaxPool> {
  using Context = torch::autograd::AutogradContext;
  static constexpr auto layout = at::MemoryFormat::ChannelsLast;

  static kernels::MaxPool job_for(const at::Tensor& input, const at::Tensor& choices) {
    return {.shape = {*kernel_type(input.scalar_type()), 1, input.numel() / input.size(1),
                      input.size(1)},
            .height = input.size(2),
            .width = input.size(3),
            .input = memory(input),
            .choices = choices.data_ptr<uint8_t>()};
  }

  static at::Tensor forward(Context* context, const at::Tensor& input) {
    at::Tensor output = at::empty({input.size(0), input.size(1), kernels::pooled(input.size(2)),
                                   kernels::pooled(input.size(3))},
                                  input.options(), layout);
    const at::Tensor choices = at::empty({output.numel()}, input.options().dtype(at::kByte));
    Launch launch(input.device());
    bodies_for(input).max_pool.forward(launch, job_for(input, choices), memory(output));
    context->save_for_backward({choices});
    context->saved_data["sizes"] = input.sizes();
    return output;
  }

  static std::vector<at::Tensor> backward(Context* context,
                                          const std::vector<at::Tensor>& gradients) {
    const at::Tensor incoming = gradients[0].contiguous(layout);
    const at::Tensor result =
        at::empty(context->saved_data["sizes"].toIntVector(), incoming.options(), layout);
    Launch launch(result.device());
    bodies_for(result).max_pool.backward(launch, job_for(result, context->get_saved_variables()[0]),
                                         memory(incoming), nullptr, nullptr, memory(result));
    return {result};
  }
};

}  // namespace

at::Tensor max_pool(const at::Tensor& input) {
  if (!fused(Kernel::batch_norm, input.device()) || !kernel_type(input.scalar_type()))
    return at::max_pool2d(input, /*kernel_size=*/3, /*stride=*/2, /*padding=*/1);
  return MaxPool::apply(input.contiguous(MaxPool::layout));
}

}  // namespace swav::ops
