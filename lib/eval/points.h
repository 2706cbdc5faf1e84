#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <ATen/core/Tensor.h>

namespace swav::eval {

// A float32 matrix with a row for each image, which need not fit in memory. Copies are cheap, rows
// are only to be read, and any thread may read them.
class Points {
 public:
  using Take = std::function<at::Tensor(std::span<const int64_t> rows)>;

  Points(at::Tensor matrix);
  Points(int64_t size, int64_t width, Take take);

  int64_t size() const { return size_; }
  int64_t width() const { return width_; }

  at::Tensor take(std::span<const int64_t> rows) const;
  at::Tensor slice(int64_t first, int64_t count) const;  // or as many as are left
  at::Tensor all() const;

  // All the rows in order, a few megabytes at a time. Throws Interrupted on a stop signal.
  void for_each_tile(const std::function<void(int64_t first, const at::Tensor&)>& use) const;

  // [width], over the rows.
  at::Tensor mean() const;

  // These read nothing until their own rows are read. `change` keeps the shape, and gives each row
  // by itself.
  Points subset(std::vector<int64_t> rows) const;
  Points map(std::function<at::Tensor(const at::Tensor&)> change) const;
  Points followed_by(const Points& others) const;

  // At most `count` of the rows, in order, and the same ones every time.
  at::Tensor sample(int64_t count) const;

  // For reading many times. Those that fit in a few hundred megabytes are read now, and kept.
  Points kept() const;

  // How many rows that is.
  int64_t most_kept() const;

 private:
  int64_t size_;
  int64_t width_;
  at::Tensor matrix_;  // or else:
  Take take_;
};

// Features as directions from their mean. Those of a ReLU all point much the same way otherwise.
Points directions(const Points& features);

// [points, at most `most`]: along the axes of the largest variance in a sample. Narrower points are
// left as they are.
at::Tensor principal_components(const Points& points, int64_t most);

}  // namespace swav::eval
