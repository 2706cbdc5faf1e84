// Copies are told by their pixels: a backbone often puts two look-alikes closer together than an
// image and its recompressed copy.

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include <ATen/ops/cat.h>

#include "base/counter.h"
#include "base/hash.h"
#include "curate/analysis.h"
#include "eval/groups/edited_copies.h"
#include "launch/signals.h"

namespace swav::commands {
namespace {

constexpr int64_t look_alikes = 4;
constexpr double least_contrast = 0.01;
constexpr double gap_of_copy = 0.004;
constexpr double least_correlation = 0.6;
constexpr double least_correlation_of_edit = 0.88;
constexpr double crowded_gap = 0.1;
constexpr double least_detail_correlation = 0.75;
constexpr double colour_share = 0.01;  // of a correlation, so that colour breaks ties

// Resizing and compression leave a copy's contrast within this of the original's.
double most_contrast_of_copy(double contrast) { return 1.15 * contrast + 0.5; }

// The largest first.
std::vector<std::vector<int64_t>> sets_of_several(DisjointSets& sets, int64_t size) {
  std::map<int64_t, std::vector<int64_t>> others;
  for (int64_t row = 0; row < size; ++row) {
    if (sets.find(row) != row) others[sets.find(row)].push_back(row);
  }
  std::vector<std::vector<int64_t>> groups;
  for (auto& [first, rest] : others) {
    rest.insert(rest.begin(), first);
    groups.push_back(std::move(rest));
  }
  std::ranges::stable_sort(groups, std::greater(), &std::vector<int64_t>::size);
  return groups;
}

// Also blank images, which have no pattern to correlate.
void join_equal(const dataset::ImageSet& images, const Appearance& appearance, DisjointSets& sets) {
  std::unordered_map<uint64_t, int64_t> first_with;
  for (int64_t row = 0; row < appearance.patterns.size(0); ++row) {
    const uint64_t key = hash(formats::bytes_of(appearance.patterns[row])) ^
                         hash(formats::bytes_of(appearance.statistics[row]));
    const int64_t first = first_with.try_emplace(key, row).first->second;
    if (first != row && have_same_layout(images, first, row)) sets.join(first, row);
  }
}

// Unit vectors, whose dot product is the patterns' correlation.
eval::Points patterns_of(const Appearance& appearance) {
  const at::Tensor angles = appearance.statistics.slice(1, 0, 3).div(12);
  const eval::Points colours =
      at::cat({angles.cos(), angles.sin()}, 1).mul(std::sqrt(colour_share / 3));
  const eval::Points patterns = appearance.patterns;
  const auto take = [=](std::span<const int64_t> rows) {
    return at::cat(
        {nn::unit_length(patterns.take(rows).to(at::kFloat)).mul_(std::sqrt(1 - colour_share)),
         colours.take(rows)},
        1);
  };
  return {patterns.size(), patterns.width() + colours.width(), take};
}

struct Match {
  int64_t a;
  int64_t b;     // has no less contrast
  double gap;    // 1 minus their patterns' correlation
  double usual;  // the same for one of a's nearest look-alikes
};

// Calls `use` for each image with the one of more contrast that correlates best with it, and with
// any others that are all but the same.
void for_each_likely_pair(const Appearance& appearance,
                          const std::function<void(const Match&)>& use) {
  const eval::NeighbourGraph graph =
      eval::NeighbourSearch{.count = look_alikes, .wanted_recall = 0}(patterns_of(appearance));
  const at::Tensor all_gaps = graph.distances.square().div(2);
  const auto gaps = all_gaps.accessor<float, 2>();
  const auto rows = graph.rows.accessor<int64_t, 2>();
  const auto contrasts = appearance.contrasts.accessor<float, 1>();
  Counter counter("comparing", rows.size(0));
  for (int64_t image = 0; image < rows.size(0); ++image) {
    launch::throw_if_stopped();
    counter.show(image);
    if (contrasts[image] < least_contrast) continue;
    const double usual = gaps[image][rows.size(1) - 1];
    bool has_partner = false;
    for (int64_t i = 0; i < rows.size(1) && 1 - gaps[image][i] > least_correlation; ++i) {
      const auto [less, more] = std::ranges::minmax(
          {image, rows[image][i]}, {}, [&](int64_t row) { return std::pair(contrasts[row], row); });
      const bool is_partner = less == image && !std::exchange(has_partner, true);
      if (is_partner || gaps[image][i] <= gap_of_copy) use({less, more, gaps[image][i], usual});
    }
  }
}

// Those that were only resized, recompressed or retouched.
void join_plain_copies(const dataset::ImageSet& images, const Appearance& appearance,
                       const eval::NeighbourGraph& by_features, DisjointSets& sets) {
  const auto contrasts = appearance.contrasts.accessor<float, 1>();
  const auto statistics = appearance.statistics.accessor<float, 2>();
  const auto nearest = by_features.rows.accessor<int64_t, 2>();
  const auto distances = by_features.distances.accessor<float, 2>();
  const at::Tensor means = by_features.distances.mean(1);
  const auto isolation = means.accessor<float, 1>();
  for_each_likely_pair(appearance, [&](const Match& match) {
    const auto [a, b, gap, usual] = match;
    if (sets.find(a) == sets.find(b)) return;
    // Compression adds about a level of noise, which weighs more in a faint pattern.
    bool is_copy = gap <= std::max(gap_of_copy + 2 / std::pow(contrasts[a], 2), usual / 5) &&
                   contrasts[b] <= most_contrast_of_copy(contrasts[a]);
    for (int channel = 0; channel < 3; ++channel)
      is_copy = is_copy && std::abs(statistics[a][channel] - statistics[b][channel]) <= 3;
    // A retouched copy, such as one with a caption, counts if the features agree.
    for (int64_t i = 0; i < nearest.size(1) && 1 - gap > least_correlation_of_edit; ++i)
      is_copy |= nearest[a][i] == b && distances[a][i] < 0.4 * std::min(isolation[a], isolation[b]);
    // Pages and specks all look alike when small, and differ in their detail.
    if (is_copy && usual < crowded_gap && gap > usual / 10)
      is_copy = detail_correlation(images, a, b) > least_detail_correlation;
    if (is_copy && have_same_layout(images, a, b)) sets.join(a, b);
  });
}

}  // namespace

std::vector<std::vector<int64_t>> find_duplicates(const dataset::ImageSet& images,
                                                  const Appearance& appearance,
                                                  const eval::NeighbourGraph& by_features) {
  if (images.size() < 2) return {};
  DisjointSets sets(images.size());
  join_equal(images, appearance, sets);
  join_plain_copies(images, appearance, by_features, sets);
  eval::join_edited_copies({images}, appearance.patterns, by_features, sets);
  return sets_of_several(sets, images.size());
}

}  // namespace swav::commands
