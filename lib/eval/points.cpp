#include "eval/points.h"

#include <algorithm>
#include <memory>
#include <numeric>

#include <ATen/ops/linalg_eigh.h>

#include "base/random.h"
#include "device/feed.h"
#include "launch/signals.h"
#include "nn/value.h"

namespace swav::eval {
namespace {

constexpr int64_t tile_values = 1 << 20;
constexpr int64_t most_kept_values = 1 << 26;
constexpr int64_t component_sample = 16'384;

}  // namespace

Points::Points(at::Tensor matrix)
    : size_(matrix.size(0)), width_(matrix.size(1)), matrix_(std::move(matrix)) {}

Points::Points(int64_t size, int64_t width, Take take)
    : size_(size), width_(width), take_(std::move(take)) {}

at::Tensor Points::take(std::span<const int64_t> rows) const {
  return take_ ? take_(rows) : matrix_.index_select(0, device::upload(rows, matrix_.device()));
}

at::Tensor Points::slice(int64_t first, int64_t count) const {
  if (!take_) return matrix_.slice(0, first, first + count);
  std::vector<int64_t> rows(std::min(count, size_ - first));
  std::iota(rows.begin(), rows.end(), first);
  return take_(rows);
}

// In tiles, since each step of a map() would otherwise copy all of them.
at::Tensor Points::all() const {
  at::Tensor matrix = matrix_;
  if (!take_) return matrix;
  for_each_tile([&](int64_t first, const at::Tensor& tile) {
    if (first == 0) matrix = tile.new_empty({size_, width_});
    matrix.narrow(0, first, tile.size(0)).copy_(tile);
  });
  return matrix;
}

void Points::for_each_tile(const std::function<void(int64_t, const at::Tensor&)>& use) const {
  const int64_t tile = std::max<int64_t>(tile_values / width_, 1);
  for (int64_t first = 0; first < size_; first += tile) {
    launch::throw_if_stopped();
    use(first, slice(first, tile));
  }
}

at::Tensor Points::mean() const {
  at::Tensor sum;
  for_each_tile([&](int64_t first, const at::Tensor& tile) {
    sum = first == 0 ? tile.sum(0) : sum.add(tile.sum(0));
  });
  return sum.div(size_);
}

Points Points::subset(std::vector<int64_t> rows) const {
  const auto chosen = std::make_shared<const std::vector<int64_t>>(std::move(rows));
  return {std::ssize(*chosen), width_, [whole = *this, chosen](std::span<const int64_t> places) {
            std::vector<int64_t> own;
            for (const int64_t place : places) own.push_back(chosen->at(place));
            return whole.take(own);
          }};
}

Points Points::map(std::function<at::Tensor(const at::Tensor&)> change) const {
  return {size_, width_,
          [before = *this, change = std::move(change)](std::span<const int64_t> rows) {
            return change(before.take(rows));
          }};
}

Points Points::followed_by(const Points& others) const {
  return {size_ + others.size_, width_, [own = *this, others](std::span<const int64_t> rows) {
            std::array<std::vector<int64_t>, 2> parts;
            std::array<std::vector<int64_t>, 2> places;
            for (int64_t place = 0; const int64_t row : rows) {
              const bool is_other = row >= own.size_;
              parts.at(is_other).push_back(is_other ? row - own.size_ : row);
              places.at(is_other).push_back(place++);
            }
            const at::Tensor first = own.take(parts[0]);
            return first.new_empty({std::ssize(rows), own.width_})
                .index_copy_(0, device::upload(places[0], first.device()), first)
                .index_copy_(0, device::upload(places[1], first.device()), others.take(parts[1]));
          }};
}

at::Tensor Points::sample(int64_t count) const {
  std::vector<int64_t> rows = Random(0, Purpose::sampling).distinct(std::min(count, size_), size_);
  std::ranges::sort(rows);
  return subset(std::move(rows)).all();
}

int64_t Points::most_kept() const { return most_kept_values / width_; }

Points Points::kept() const { return size_ > most_kept() ? *this : all(); }

Points directions(const Points& features) {
  const Points units = features.map([](const at::Tensor& rows) { return nn::unit_length(rows); });
  return units.map([mean = units.mean()](const at::Tensor& rows) {
    const at::Tensor centred = rows.sub(mean);
    return centred.div_(centred.norm(2, {1}, /*keepdim=*/true).clamp_min(1e-6));
  });
}

at::Tensor principal_components(const Points& points, int64_t most) {
  if (points.width() <= most) return points.all();
  const at::Tensor sample = points.sample(component_sample);
  const at::Tensor centred = sample.sub(sample.mean(0));
  const at::Tensor axes = std::get<1>(at::linalg_eigh(centred.t().mm(centred).to(at::kDouble)))
                              .slice(1, -most)
                              .to(at::kFloat);
  const auto project = [&](std::span<const int64_t> rows) { return points.take(rows).mm(axes); };
  return Points(points.size(), most, project).all();
}

}  // namespace swav::eval
