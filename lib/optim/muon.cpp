#include "optim/muon.h"

#include <ATen/Context.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

namespace swav::optim {
namespace {

// Each round of Newton-Schulz takes a singular value s to a s + b s^3 + c s^5.
constexpr int rounds = 4;
constexpr double a = 3.4445;
constexpr double b = -4.775;
constexpr double c = 2.0315;

}  // namespace

// The rounds work on the small Gram matrix, so the wide one is multiplied only twice.
at::Tensor orthogonalise(const at::Tensor& matrix) {
  if (matrix.size(0) > matrix.size(1)) return orthogonalise(matrix.t()).t();
  const at::NoTF32Guard precise;  // Rounding could make an eigenvalue negative, which would grow.
  at::Tensor gram = matrix.mm(matrix.t());
  const at::Tensor bound = gram.norm().add(1e-30);  // on its eigenvalues
  gram.div_(bound);
  at::Tensor product;
  for (int round = 0; round < rounds; ++round) {
    const at::Tensor factor = gram.addmm(gram, gram, b, c);
    factor.diagonal().add_(a);
    product = round == 0 ? factor : factor.mm(product);
    if (round + 1 < rounds) gram = factor.mm(gram).mm(factor);
  }
  return product.div(bound.sqrt()).mm(matrix);
}

Muon::Muon(const Options& options, std::vector<State::Entry> learned, State& state)
    : learned_(std::move(learned)),
      next_(learned_.size()),
      momentum_(options.momentum),
      nesterov_(options.nesterov) {
  for (const State::Entry& entry : learned_) {
    momenta_.push_back(state.add({.name = "optim.muon." + entry.name,
                                  .tensor = at::zeros_like(entry.tensor),
                                  .sharding = entry.sharding}));
  }
}

void Muon::redirect(const std::vector<bool>& frozen, const at::Tensor& loss_scale) {
  for (size_t i = 0; i < learned_.size(); ++i) {
    if (frozen[i]) continue;
    const at::Tensor gradient = learned_[i].tensor.grad().div_(loss_scale);
    next_[i] = gradient.add(momenta_[i], momentum_);
    if (nesterov_) {
      gradient.add_(next_[i], momentum_);
    } else {
      gradient.copy_(next_[i]);
    }
    if (learned_[i].kind != State::Kind::hidden) continue;
    // Filters are channels-last, so this is a view with a row for each output.
    const at::Tensor rows = gradient.movedim(1, -1).view({gradient.size(0), -1});
    rows.copy_(orthogonalise(rows.div(rows.norm().add(1e-30))));
  }
}

void Muon::finish(const at::Tensor& accepted) {
  for (size_t i = 0; i < learned_.size(); ++i) {
    if (next_[i].defined()) at::where_out(momenta_[i], accepted, next_[i], momenta_[i]);
    next_[i].reset();
  }
}

}  // namespace swav::optim
