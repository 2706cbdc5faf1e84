#include "ops/losses/koleo.h"

#include <cmath>

#include "ops/gather.h"

namespace swav::ops {

at::Tensor koleo(const at::Tensor& points, const dist::Group& group) {
  constexpr double least_distance = 1e-6;  // about ten times float32's rounding
  const at::Tensor all = gather_with_gradient(points, group).transpose(0, 1).flatten(1, 2);
  // Features start out nearly equal, and their cosines would all round to 1 without centring.
  const at::Tensor middle = all.detach().mean(1, /*keepdim=*/true);
  const at::Tensor others = all.detach().sub(middle).transpose(1, 2);
  const at::Tensor nearness =
      points.detach().sub(middle).bmm(others).sub_(others.square().sum(1, /*keepdim=*/true), 0.5);
  nearness.diagonal(group.rank() * points.size(1), 1, 2).fill_(-INFINITY);
  const at::Tensor nearest = all.gather(1, nearness.argmax(2, /*keepdim=*/true).expand_as(points));
  const at::Tensor squares = points.sub(nearest).square().sum(2);
  return squares.clamp_min(least_distance * least_distance).log().mean().mul(-0.5);
}

}  // namespace swav::ops
