#pragma once

#include <vector>

#include <ATen/core/Tensor.h>

namespace swav::commands {

// The numbers of at most `count` of the rows [rows, width], such that every row is near one of
// them: each is about the farthest from those before it. Throws Interrupted on a stop signal.
std::vector<int64_t> farthest_first(const at::Tensor& rows, int64_t count);

// [rows of `one`, rows of `other`]
at::Tensor squared_distances(const at::Tensor& one, const at::Tensor& other);

}  // namespace swav::commands
