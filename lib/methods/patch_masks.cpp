#include "methods/patch_masks.h"

#include <algorithm>
#include <cmath>

namespace swav::methods {
namespace {

constexpr int64_t least_rectangle = 4;  // patches
constexpr double least_aspect = 0.3;
constexpr int tries_for_a_rectangle = 10;

// Masks a rectangle that adds at most `most` patches, and returns how many it added.
int64_t try_rectangle(std::vector<bool>& mask, int64_t rows, int64_t columns, int64_t most,
                      Random& random) {
  const double area = random.uniform(least_rectangle, static_cast<double>(most));
  const double aspect = std::pow(least_aspect, random.uniform(-1, 1));
  const int64_t height = std::llround(std::sqrt(area * aspect));
  const int64_t width = std::llround(std::sqrt(area / aspect));
  if (height >= rows || width >= columns) return 0;
  const int64_t top = random.below(rows - height + 1);
  const int64_t left = random.below(columns - width + 1);
  std::vector<int64_t> added;
  for (int64_t row = top; row < top + height; ++row) {
    for (int64_t patch = row * columns + left; patch < row * columns + left + width; ++patch) {
      if (!mask[patch]) added.push_back(patch);
    }
  }
  if (std::ssize(added) > most) return 0;
  for (const int64_t patch : added) mask[patch] = true;
  return std::ssize(added);
}

}  // namespace

std::vector<bool> draw_patch_mask(int64_t rows, int64_t columns, int64_t count, Random& random) {
  std::vector<bool> mask(rows * columns);
  for (int failures = 0; count >= least_rectangle && failures < tries_for_a_rectangle;) {
    const int64_t added = try_rectangle(mask, rows, columns, count, random);
    count -= added;
    failures = added > 0 ? 0 : failures + 1;
  }
  for (const int64_t patch : random.distinct(rows * columns, rows * columns)) {
    if (count == 0) break;
    count -= mask[patch] ? 0 : 1;
    mask[patch] = true;
  }
  return mask;
}

std::vector<std::vector<bool>> PatchMasks::of(int64_t position) const {
  const auto number = static_cast<uint64_t>(step);
  const int64_t slice = Permutation(batch_size, Random(seed, Purpose::masks, {number}))[position];
  Random random(seed, Purpose::masks, {number, static_cast<uint64_t>(position)});
  const double share = std::lerp(ratio[0], ratio[1], (slice + random.uniform()) / batch_size);
  const auto count = std::max<int64_t>(static_cast<int64_t>(share * rows * columns), 1);
  std::vector masks(crops, std::vector<bool>(rows * columns));
  for (const int64_t crop : random.distinct((crops + 1) / 2, crops))
    masks[crop] = draw_patch_mask(rows, columns, count, random);
  return masks;
}

}  // namespace swav::methods
