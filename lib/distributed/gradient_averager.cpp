#include "distributed/gradient_averager.h"

#include <utility>

#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>
#include <torch/csrc/autograd/variable.h>

#include "base/error.h"

namespace swav::dist {
namespace {

namespace autograd = torch::autograd;

int64_t padded_size(const at::Tensor& tensor) {
  constexpr int64_t alignment = 64 / sizeof(float);
  return (tensor.numel() + alignment - 1) / alignment * alignment;
}

bool is_in_running_backward_pass(const at::Tensor& parameter) {
  const auto accumulator = autograd::impl::try_get_grad_accumulator(parameter);
  return autograd::get_current_graph_task_nodes_in_graph()->contains(accumulator.get());
}

}  // namespace

GradientAverager::GradientAverager(const std::vector<Parameter>& parameters, const Channel& ranks,
                                   const Options& options)
    : ranks_(ranks) {
  int64_t total = 0;
  for (const auto& [tensor, is_sharded] : parameters) {
    if (tensor.scalar_type() != at::kFloat || !tensor.is_non_overlapping_and_dense()) {
      throw Error(
          "gradients are averaged only for dense float32 parameters, got {} with strides {}",
          tensor.toString(), c10::str(tensor.strides()));
    }
    total += padded_size(tensor);
    if (!is_sharded) replicated_.insert(replicated_.begin(), tensor);
  }
  const at::Device device = parameters.empty() ? at::kCPU : parameters.front().tensor.device();
  buffer_ = at::zeros({total}, at::TensorOptions(device).dtype(at::kFloat));

  int64_t offset = 0;
  const auto place = [&](const at::Tensor& parameter) {
    parameter.mutable_grad() = buffer_.as_strided(parameter.sizes(), parameter.strides(), offset);
    offset += padded_size(parameter);
  };
  int64_t bucket_start = 0;
  for (size_t i = 0; i < replicated_.size(); ++i) {
    place(replicated_[i]);
    const double megabytes = static_cast<double>((offset - bucket_start) * sizeof(float)) / 1e6;
    if (megabytes < options.bucket_megabytes && i + 1 < replicated_.size()) continue;
    const at::Tensor gradients = buffer_.slice(0, std::exchange(bucket_start, offset), offset);
    const bool is_halved =
        options.gradient_precision == GradientPrecision::bfloat16 && ranks_.is_connected();
    buckets_.push_back(
        {gradients, is_halved ? at::empty_like(gradients, at::kBFloat16) : gradients, i + 1});
  }
  sharded_ = buffer_.slice(0, offset);
  for (const auto& [tensor, is_sharded] : parameters) {
    if (is_sharded) place(tensor);
  }

  if (!ranks_.is_connected()) return;
  is_awaited_.resize(replicated_.size());
  for (size_t i = 0; i < replicated_.size(); ++i) {
    const auto accumulator = autograd::impl::grad_accumulator(replicated_[i]);
    if (!accumulator) continue;
    // The accumulator runs even if a kernel has added the gradient itself.
    const uintptr_t hook =
        accumulator->add_post_hook(std::make_unique<autograd::utils::LambdaPostHook>(
            [this, i](const autograd::variable_list& outputs, const autograd::variable_list&) {
              on_gradient(i);
              return outputs;
            }));
    unhook_.emplace_back([accumulator, hook] { accumulator->del_post_hook(hook); });
  }
}

GradientAverager::~GradientAverager() {
  for (const std::function<void()>& unhook : unhook_) unhook();
}

void GradientAverager::zero() { buffer_.zero_(); }

void GradientAverager::arm() { phase_ = Phase::armed; }

void GradientAverager::on_gradient(size_t index) {
  if (phase_ == Phase::accumulating) return;
  // Waiting for a parameter that this pass does not reach would hold back every later bucket.
  if (std::exchange(phase_, Phase::sending) == Phase::armed) {
    for (size_t i = 0; i < replicated_.size(); ++i) {
      is_awaited_[i] = is_in_running_backward_pass(replicated_[i]);
    }
  }
  if (!is_awaited_[index]) throw Error("only one backward pass may follow GradientAverager::arm");
  is_awaited_[index] = false;
  while (settled_ < replicated_.size() && !is_awaited_[settled_]) ++settled_;
  while (sent_ < buckets_.size() && buckets_[sent_].end <= settled_) send_next_bucket();
}

void GradientAverager::send_next_bucket() {
  Bucket& bucket = buckets_[sent_++];
  bucket.gradients.div_(ranks_.size());  // First, so that a scaled loss cannot overflow the sum.
  if (!bucket.wire.is_same(bucket.gradients)) bucket.wire.copy_(bucket.gradients);
  bucket.wait = ranks_.start_sum(bucket.wire);
}

void GradientAverager::finish() {
  phase_ = Phase::accumulating;
  if (!ranks_.is_connected()) return;
  while (sent_ < buckets_.size()) send_next_bucket();
  sharded_.div_(ranks_.size());
  for (Bucket& bucket : buckets_) {
    std::exchange(bucket.wait, nullptr)();
    if (!bucket.wire.is_same(bucket.gradients)) bucket.gradients.copy_(bucket.wire);
  }
  settled_ = sent_ = 0;
}

}  // namespace swav::dist
