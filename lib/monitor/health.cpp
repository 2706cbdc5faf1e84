#include "monitor/health.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/linalg_eigvalsh.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

namespace swav::monitor {
namespace {

// Indices into sums_, which checkpoints store.
enum HealthSum : int64_t { step_count, loss_sum, variance_sum, covariance_sum, health_sums };

constexpr int64_t max_dimensions = 512;  // for RankMe, whose sums grow with their square

// Of non-negative `weights`, normalised to sum to 1.
double entropy_of(const at::Tensor& weights) {
  const at::Tensor shares = weights.div(weights.sum().clamp_min(1e-30));
  return std::abs(shares.xlogy(shares).sum().item<double>());
}

double rounded(double value) { return std::round(value * 1e4) / 1e4; }

}  // namespace

Fields Health::Reading::fields() const {
  Fields all = {{"ln_k", rounded(ln_k)}, {"spread", rounded(spread)}, {"rankme", rounded(rankme)}};
  if (agreement) all.emplace_back("agreement", rounded(*agreement));
  if (entropy) {
    all.emplace_back("entropy", rounded(*entropy));
    all.emplace_back("prototypes_in_use", prototypes_in_use);
  }
  for (size_t i = 0; i < own.size(); ++i) all.emplace_back(own_names[i], rounded(own[i]));
  return all;
}

std::string Health::Reading::text() const {
  const std::string usage =
      entropy ? fmt::format("  entropy {:.2f}  in use {}", *entropy, prototypes_in_use) : "";
  return fmt::format("(ln K {:.2f}){}  spread {:.2f}  RankMe {:.1f}", ln_k, usage, spread, rankme);
}

Health::Health(const methods::Method& method, int64_t feature_dim, const dist::Group& ranks,
               State& state, at::Device device)
    : method_(method), ranks_(ranks) {
  const auto add = [&](const std::string& name, at::IntArrayRef shape) {
    return state.add({name, at::zeros(shape, at::TensorOptions(device).dtype(at::kDouble))});
  };
  const int64_t dimensions = std::min(feature_dim, max_dimensions);
  sums_ = add("health.sums", {health_sums});
  gram_ = add("health.gram", {dimensions, dimensions});
  if (const at::Tensor prototypes = method.diagnostics().prototypes; prototypes.defined())
    counts_ = add("health.counts", {prototypes.size(0)});
  if (const auto names = method.diagnostics().averaged.names; !names.empty())
    own_ = add("health.own", {std::ssize(names)});
}

void Health::add(const StepResult& result) {
  const methods::Diagnostics diagnostics = method_.diagnostics();
  if (!diagnostics.embeddings.defined()) return;
  const at::Tensor rejected = result.accepted.logical_not();
  const at::Tensor counted = result.accepted.to(at::kDouble);
  // [images of all ranks, one or two crops, feature_dim]
  const at::Tensor crops = ranks_.gather(diagnostics.embeddings.slice(1, 0, 2).contiguous())
                               .flatten(0, 1)
                               .masked_fill(rejected, 0);
  const int64_t images = crops.size(0);
  if (images < 2) return;

  const at::Tensor offsets = crops.sub(crops.mean(0));
  const at::Tensor variance = offsets.square().sum().div(images * crops.size(1));
  const at::Tensor covariance = offsets.select(1, 0).mul(offsets.select(1, -1)).sum().div(images);
  sums_.add_(at::stack(
      {counted.to(at::kFloat), result.loss.masked_fill(rejected, 0), variance, covariance}));

  if (own_.defined()) own_.add_(diagnostics.averaged.values.masked_fill(rejected, 0));

  const at::Tensor first = crops.select(1, 0);
  const at::Tensor precise = first.narrow(1, 0, gram_.size(0)).to(at::kDouble);
  gram_.addmm_(precise.t(), precise);
  if (counts_.defined())
    counts_.index_add_(0, first.mm(diagnostics.prototypes.t()).argmax(1), counted.expand({images}));
}

std::optional<Health::Reading> Health::take() {
  const at::Tensor copy = sums_.cpu();
  const auto* sums = copy.const_data_ptr<double>();
  if (sums[step_count] == 0) return std::nullopt;

  const methods::Diagnostics diagnostics = method_.diagnostics();
  // Garrido et al.'s RankMe: the exponential of the entropy of the singular values.
  const at::Tensor singular_values = at::linalg_eigvalsh(gram_.cpu()).clamp_min(0).sqrt();
  Reading reading{.steps = sums[step_count],
                  .batch_size = diagnostics.embeddings.size(0) * ranks_.size(),
                  .loss = sums[loss_sum] / sums[step_count],
                  .ln_k = diagnostics.ln_k,
                  .spread = std::sqrt(sums[variance_sum] / sums[step_count]),
                  .rankme = std::exp(entropy_of(singular_values))};
  if (diagnostics.embeddings.size(1) > 1)
    reading.agreement = sums[covariance_sum] / std::max(sums[variance_sum], 1e-12);
  if (counts_.defined()) {
    const at::Tensor counts = counts_.cpu();
    reading.entropy = entropy_of(counts);
    reading.prototypes_in_use = counts.count_nonzero().item<int64_t>();
    counts_.zero_();
  }
  if (own_.defined()) {
    const at::Tensor means = own_.cpu().div(reading.steps);
    reading.own_names = diagnostics.averaged.names;
    reading.own.assign(means.data_ptr<double>(), means.data_ptr<double>() + means.numel());
    own_.zero_();
  }
  sums_.zero_();
  gram_.zero_();
  return reading;
}

}  // namespace swav::monitor
