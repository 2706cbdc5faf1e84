// Copies are told by their pixels: a backbone often puts two look-alikes closer together than an
// image and its recompressed copy.

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include <ATen/ops/cat.h>

#include "base/counter.h"
#include "base/disjoint_sets.h"
#include "base/hash.h"
#include "curate/analysis.h"

namespace swav::commands {
namespace {

constexpr int64_t pair_tile = 1024;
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

struct Match {
  int64_t a;
  int64_t b;     // has no less contrast
  double gap;    // 1 minus their patterns' correlation
  double usual;  // the same for one of a's nearest look-alikes
};

// Calls `use` for each image with the later one, by contrast, that correlates best with it. The
// search is exact among those that could be copies. One partner each keeps a large group linear.
void for_each_best_pair(const Appearance& appearance, at::Device device,
                        const std::function<void(const Match&)>& use) {
  const auto [contrasts, order] = appearance.contrasts.sort(/*stable=*/true, 0, false);
  const std::span<const float> levels(contrasts.const_data_ptr<float>(), contrasts.size(0));
  const at::Tensor patterns = appearance.patterns.index_select(0, order).to(device);
  const at::Tensor angles = appearance.statistics.slice(1, 0, 3).index_select(0, order).div(12);
  const at::Tensor colours =
      at::cat({angles.cos(), angles.sin()}, 1).mul(std::sqrt(colour_share / 3)).to(device);
  const auto tile_at = [&](int64_t first) {
    const auto part = [&](const at::Tensor& all) { return all.slice(0, first, first + pair_tile); };
    return at::cat(
        {nn::unit_length(part(patterns).to(at::kFloat)).mul_(std::sqrt(1 - colour_share)),
         part(colours)},
        1);
  };
  Counter counter("comparing", std::ssize(levels));
  for (int64_t first = 0; first < std::ssize(levels); first += pair_tile) {
    const at::Tensor own = tile_at(first);
    const int64_t count = own.size(0);
    const at::Tensor within = own.mm(own.t());
    const at::Tensor usual =
        std::get<0>(within.topk(std::min<int64_t>(5, count), 1)).select(1, -1).cpu();
    auto [best, partner] = within.triu(1).max(1);
    partner.add_(first);
    const double limit = most_contrast_of_copy(levels[first + count - 1]);
    for (int64_t other = first + pair_tile; other < std::ssize(levels) && levels[other] <= limit;
         other += pair_tile) {
      dist::World().throw_if_stopped();
      const at::Tensor all = own.mm(tile_at(other).t());
      // Finding where a maximum is costs more than the product, and is seldom needed.
      const at::Tensor better =
          all.amax(1).gt(best.clamp_min(least_correlation)).nonzero().flatten();
      const auto [values, places] = all.index_select(0, better).max(1);
      best.index_copy_(0, better, values);
      partner.index_copy_(0, better, places.add(other));
    }
    best = best.cpu();
    partner = partner.cpu();
    const auto* rows = order.const_data_ptr<int64_t>();
    for (int64_t i = 0; i < count; ++i) {
      if (const float correlation = best.const_data_ptr<float>()[i];
          correlation > least_correlation)
        use({rows[first + i], rows[partner.const_data_ptr<int64_t>()[i]], 1 - correlation,
             1 - usual[i].item<double>()});
    }
    counter.show(first + count);
  }
}

}  // namespace

std::vector<std::vector<int64_t>> find_duplicates(const dataset::ImageSet& images,
                                                  const StoredFeatures& features,
                                                  const Appearance& appearance,
                                                  const Isolation& isolation, at::Device device) {
  DisjointSets sets(features.size());
  join_equal(images, appearance, sets);
  const auto contrasts = appearance.contrasts.accessor<float, 1>();
  const auto statistics = appearance.statistics.accessor<float, 2>();
  const auto distances = isolation.distances.accessor<float, 1>();
  for_each_best_pair(appearance, device, [&](const Match& match) {
    const auto [a, b, gap, usual] = match;
    // Compression adds about a level of noise, which weighs more in a faint pattern.
    bool is_copy = gap <= std::max(0.004 + 2 / std::pow(contrasts[a], 2), usual / 5) &&
                   contrasts[b] <= most_contrast_of_copy(contrasts[a]);
    for (int channel = 0; channel < 3; ++channel)
      is_copy = is_copy && std::abs(statistics[a][channel] - statistics[b][channel]) <= 3;
    if (!is_copy && 1 - gap > least_correlation_of_edit) {
      // An edited copy, such as a slight crop, counts if the features agree.
      const at::Tensor pair = nn::unit_length(features.take(std::array{a, b}));
      is_copy = pair[0].dist(pair[1]).item<float>() < 0.4 * std::min(distances[a], distances[b]);
    }
    // Pages and specks all look alike when small, and differ in their detail.
    if (is_copy && usual < crowded_gap && gap > usual / 10)
      is_copy = detail_correlation(images, a, b) > least_detail_correlation;
    if (is_copy && have_same_layout(images, a, b)) sets.join(a, b);
  });
  return sets_of_several(sets, features.size());
}

}  // namespace swav::commands
