#pragma once

#include <vector>

#include "optim/options.h"
#include "state/state.h"

// Jordan et al., "Muon: An optimizer for hidden layers in neural networks", 2024.
namespace swav::optim {

// `matrix` with the same singular vectors, and singular values near 1 in place of all but its
// tiniest. Zero stays zero.
at::Tensor orthogonalise(const at::Tensor& matrix);

// Turns gradients into the directions that plain SGD then follows: their momentum, orthogonalised
// for a convolution or a layer of the head, so that a few strong directions do not dominate.
class Muon {
 public:
  // Adds a momentum for each of `learned` to the state.
  Muon(const Options& options, std::vector<State::Entry> learned, State& state);

  // Replaces each gradient that is not frozen by its direction, free of the loss scale.
  void redirect(const std::vector<bool>& frozen, const at::Tensor& loss_scale);

  // Keeps the new momentum where the bool scalar `accepted` is true.
  void finish(const at::Tensor& accepted);

 private:
  std::vector<State::Entry> learned_;
  std::vector<at::Tensor> momenta_;
  std::vector<at::Tensor> next_;  // this step's; undefined for a frozen parameter
  double momentum_;
  bool nesterov_;
};

}  // namespace swav::optim
