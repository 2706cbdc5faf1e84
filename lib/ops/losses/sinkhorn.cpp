#include "ops/losses/sinkhorn.h"

#include "ops/backend.h"

namespace swav::ops {
namespace {

at::Tensor reference_sinkhorn(const at::Tensor& scores, double epsilon, int iterations,
                              int64_t keep, const dist::Group& group) {
  const at::Tensor logits = scores.div(epsilon);
  at::Tensor log_totals;  // [crops, prototypes]
  for (int iteration = 0; iteration < iterations; ++iteration) {
    const at::Tensor scaled =
        iteration == 0 ? logits
                       : logits.sub(logits.sub(log_totals.unsqueeze(1)).logsumexp(2, true));
    log_totals = scaled.logsumexp(1);
    if (group.is_connected()) log_totals = group.gather(log_totals).logsumexp(0);
  }
  return logits.narrow(1, scores.size(1) - keep, keep).sub(log_totals.unsqueeze(1)).softmax(2);
}

at::Tensor fused_sinkhorn(const at::Tensor& scores, double epsilon, int iterations, int64_t keep,
                          const dist::Group& group) {
  const kernels::SinkhornBody& body = bodies_for(scores).sinkhorn;
  Launch launch(scores.device());
  kernels::SinkhornInput input{.scores = floats(scores),
                               .crops = scores.size(0),
                               .rows = scores.size(1),
                               .prototypes = scores.size(2),
                               .inverse_epsilon = static_cast<float>(1 / epsilon)};
  at::Tensor log_totals;
  for (int iteration = 0; iteration < iterations; ++iteration) {
    const at::Tensor local = scores.new_empty({input.crops, input.prototypes});
    body.totals(launch, input, floats(local));
    log_totals = local;
    if (group.is_connected()) {
      const at::Tensor parts = group.gather(local).contiguous();
      log_totals = local.new_empty(local.sizes());
      body.merge(launch, floats(parts), group.size(), local.numel(), floats(log_totals));
    }
    input.log_totals = floats(log_totals);
  }
  at::Tensor codes = scores.new_empty({input.crops, keep, input.prototypes});
  body.assign(launch, input, keep, floats(codes));
  return codes;
}

}  // namespace

at::Tensor sinkhorn(const at::Tensor& scores, double epsilon, int iterations, int64_t keep,
                    const dist::Group& group) {
  TORCH_CHECK(scores.dim() == 3 && scores.numel() > 0 && scores.scalar_type() == at::kFloat,
              "sinkhorn needs float32 scores [crops, rows, prototypes], got ", scores.scalar_type(),
              " ", scores.sizes());
  TORCH_CHECK(epsilon > 0 && iterations > 0, "sinkhorn needs epsilon and iterations above 0, got ",
              epsilon, " and ", iterations);
  TORCH_CHECK(keep > 0 && keep <= scores.size(1), "sinkhorn can keep 1 to ", scores.size(1),
              " rows, got ", keep);
  auto* run = fused(Kernel::sinkhorn, scores.device()) ? fused_sinkhorn : reference_sinkhorn;
  return run(scores.detach().contiguous(), epsilon, iterations, keep, group);
}

}  // namespace swav::ops
