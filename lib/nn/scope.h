#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <ATen/core/Tensor.h>

#include "distributed/group.h"
#include "state/state.h"

namespace swav::nn {

// How a parameter is initialised.
struct Init {
  enum class Kind { constant, normal, uniform };
  Kind kind;
  double value;

  static Init constant(double value) { return {Kind::constant, value}; }
  static Init normal(double stddev) { return {Kind::normal, stddev}; }
  static Init uniform(double bound) { return {Kind::uniform, bound}; }
};

// Creates a part of the model's tensors in the state, under one prefix and of one kind. A
// tensor's initial values depend on the seed and its name alone, and are arbitrary without one. On
// the meta device they take no memory.
class Scope {
 public:
  Scope(State& state, at::Device device, std::optional<uint64_t> seed, State::Part part)
      : state_(&state), device_(device), seed_(seed), part_(part) {}

  Scope operator/(std::string_view name) const;

  // The same scope, for tensors of that kind.
  Scope of(State::Kind kind) const;

  // The same scope, for a transformer's tensors that have so many layers above them.
  Scope below(int64_t layers) const;

  // The same scope, whose parameters are not learned.
  Scope frozen() const;
  bool is_frozen() const { return !is_learned_; }

  // float32, and channels-last if it has four dimensions.
  at::Tensor parameter(std::string_view name, at::IntArrayRef shape, Init init) const;

  // This rank's rows of a float32 matrix, which starts the same for any number of ranks.
  at::Tensor sharded_matrix(std::string_view name, int64_t rows, int64_t columns, Init init,
                            const dist::Group& ranks) const;

  at::Tensor statistic(std::string_view name, at::IntArrayRef shape, const at::Scalar& value) const;

 private:
  at::Tensor add(std::string name, const at::Tensor& tensor, State::Role role,
                 std::optional<State::Sharding> sharding = {}) const;

  State* state_;
  at::Device device_;
  std::optional<uint64_t> seed_;
  State::Part part_;
  State::Kind kind_ = State::Kind::other;
  int64_t layers_above_ = 0;
  std::string prefix_;
  bool is_learned_ = true;
};

}  // namespace swav::nn
