#include "nn/scope.h"

#include <algorithm>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>

#include "base/hash.h"
#include "base/random.h"

namespace swav::nn {
namespace {

at::Tensor draw(at::IntArrayRef shape, Init init, Random random) {
  const at::Tensor values = at::empty(shape, at::kFloat);
  const at::Generator generator = at::detail::createCPUGenerator(random.bits());
  if (init.kind == Init::Kind::constant) return values.fill_(init.value);
  if (init.kind == Init::Kind::normal) return values.normal_(0, init.value, generator);
  return values.uniform_(-init.value, init.value, generator);
}

}  // namespace

Scope Scope::operator/(std::string_view name) const {
  Scope inner = *this;
  inner.prefix_.append(name).push_back('.');
  return inner;
}

Scope Scope::of(State::Kind kind) const {
  Scope same = *this;
  same.kind_ = kind;
  return same;
}

Scope Scope::below(int64_t layers) const {
  Scope same = *this;
  same.layers_above_ = layers;
  return same;
}

at::Tensor Scope::add(std::string name, const at::Tensor& tensor, State::Role role,
                      std::optional<State::Sharding> sharding) const {
  tensor.set_requires_grad(is_learned_ && role == State::Role::parameter);
  return state_->add({std::move(name), tensor, role, sharding, part_, kind_, layers_above_});
}

Scope Scope::frozen() const {
  Scope same = *this;
  same.is_learned_ = false;
  return same;
}

at::Tensor Scope::parameter(std::string_view name, at::IntArrayRef shape, Init init) const {
  const std::string full_name = prefix_ + std::string(name);
  const auto layout =
      shape.size() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  const at::Tensor tensor = at::empty(shape, at::TensorOptions(device_).dtype(at::kFloat), layout);
  if (seed_ && !device_.is_meta())
    tensor.copy_(draw(shape, init, Random(*seed_, Purpose::weights, {hash(full_name)})));
  return add(full_name, tensor, State::Role::parameter);
}

at::Tensor Scope::sharded_matrix(std::string_view name, int64_t rows, int64_t columns, Init init,
                                 const dist::Group& ranks) const {
  constexpr int64_t block = 1024;  // rows that are drawn together
  const std::string full_name = prefix_ + std::string(name);
  const dist::Share own = dist::Share::of(rows, ranks);
  const at::Tensor tensor =
      at::empty({own.count, columns}, at::TensorOptions(device_).dtype(at::kFloat));
  for (int64_t row = own.begin; row < own.end() && seed_ && !device_.is_meta();) {
    const int64_t count = std::min(block - row % block, own.end() - row);
    const Random random(*seed_, Purpose::weights,
                        {hash(full_name), static_cast<uint64_t>(row / block)});
    tensor.narrow(0, row - own.begin, count)
        .copy_(draw({block, columns}, init, random).narrow(0, row % block, count));
    row += count;
  }
  return add(full_name, tensor, State::Role::parameter, State::Sharding{.total = rows});
}

at::Tensor Scope::statistic(std::string_view name, at::IntArrayRef shape,
                            const at::Scalar& value) const {
  const auto options =
      at::TensorOptions(device_).dtype(value.isFloatingPoint() ? at::kFloat : at::kLong);
  return add(prefix_ + std::string(name), at::full(shape, value, options), State::Role::statistic);
}

}  // namespace swav::nn
