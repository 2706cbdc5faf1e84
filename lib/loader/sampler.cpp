#include "loader/sampler.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace swav::loader {

Permutation epoch_order(uint64_t seed, int64_t images, int64_t epoch) {
  return {images, Random(seed, Purpose::order, {static_cast<uint64_t>(epoch)})};
}

Sampler::Sampler(uint64_t seed, int64_t images, int64_t batch_size)
    : seed_(seed), images_(images), batch_size_(batch_size) {
  if (batch_size > images) {
    throw InputError("train.batch_size is {}, but the data has only {}; lower it or add images",
                     batch_size, count_of(images, "image"));
  }
}

Rows Sampler::rows(int64_t step, int rank, int ranks) const {
  const int64_t epoch = step / steps_per_epoch();
  const int64_t start = step % steps_per_epoch() * batch_size_;
  const Permutation order = epoch_order(seed_, images_, epoch);
  Rows slice{.epoch = epoch, .first_position = start + rank * batch_size_ / ranks};
  const int64_t end = start + (rank + 1) * batch_size_ / ranks;
  for (int64_t position = slice.first_position; position < end; ++position) {
    slice.images.push_back(order[position]);
  }
  return slice;
}

Plan Sampler::plan(int64_t first_step, int64_t end_step, int rank, int ranks) const {
  return [=, sampler = *this](int64_t batch) -> std::optional<Rows> {
    if (first_step + batch >= end_step) return std::nullopt;
    return sampler.rows(first_step + batch, rank, ranks);
  };
}

Plan in_order(int64_t begin, int64_t end, int64_t batch_size, int64_t epoch) {
  return [=](int64_t batch) -> std::optional<Rows> {
    const int64_t first = begin + batch * batch_size;
    if (first >= end) return std::nullopt;
    std::vector<int64_t> images(std::min(batch_size, end - first));
    std::iota(images.begin(), images.end(), first);
    return Rows{epoch, first, std::move(images)};
  };
}

}  // namespace swav::loader
