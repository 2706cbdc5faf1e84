// Comparing two images' pixels takes milliseconds, so it is done for the likeliest pairs first, and
// only while it keeps finding copies.

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "base/counter.h"
#include "base/text.h"
#include "curate/analysis.h"
#include "dataset/reader.h"
#include "eval/shortlists.h"
#include "image/likeness.h"

namespace swav::commands {
namespace {

constexpr int64_t suspects_by_features = 3;
constexpr int64_t suspects_by_pattern = 1;
constexpr size_t pairs_in_a_round = 400;
constexpr size_t least_pairs = 1200;
constexpr size_t pairs_for_a_find = 10;  // more that each new copy earns

struct Suspects {
  float distance;  // over that which is usual around them
  std::pair<int64_t, int64_t> images;

  auto operator<=>(const Suspects&) const = default;
};

void add_suspects(const eval::NeighbourGraph& graph, int64_t each, std::vector<Suspects>& all) {
  // Among many copies, even the last neighbour is near.
  const at::Tensor last = graph.distances.select(1, -1);
  const at::Tensor relative =
      graph.distances.div(last.maximum(last.median()).clamp_min(1e-6).unsqueeze(1));
  const auto distances = relative.accessor<float, 2>();
  const auto rows = graph.rows.accessor<int64_t, 2>();
  for (int64_t image = 0; image < rows.size(0); ++image) {
    for (int64_t i = 0; i < std::min(each, rows.size(1)); ++i)
      all.push_back({distances[image][i], std::minmax(image, rows[image][i])});
  }
}

// The sizes of a pattern's low frequencies, which are the same after a mirroring or a quarter turn.
eval::Points without_orientation(const at::Tensor& patterns) {
  constexpr int64_t frequencies = 8;
  const auto side = static_cast<int64_t>(std::sqrt(patterns.size(1)));
  const at::Tensor waves =
      at::arange(side).add(0.5).outer(at::arange(frequencies).mul(std::numbers::pi / side)).cos();
  const auto take = [=](std::span<const int64_t> rows) {
    const at::Tensor squares =
        eval::Points(patterns).take(rows).to(at::kFloat).view({-1, side, side});
    const at::Tensor sizes = waves.t().matmul(squares.matmul(waves)).abs().sqrt();
    const at::Tensor both = sizes.add(sizes.mT()).triu().add(sizes.sub(sizes.mT()).abs().tril());
    return nn::unit_length(both.flatten(1));
  };
  return {patterns.size(0), frequencies * frequencies, take};
}

// Returns how many images or groups it has joined to another.
size_t join_if_copies(const dataset::ImageSet& images,
                      const std::vector<std::pair<int64_t, int64_t>>& pairs, DisjointSets& sets) {
  std::map<int64_t, std::optional<image::Likeness>> likenesses;
  std::vector<int64_t> needed;
  for (const auto& [one, other] : pairs) {
    for (const int64_t image : {one, other}) {
      if (likenesses.try_emplace(image).second) needed.push_back(image);
    }
  }
  dataset::for_each_readable(images.subset(needed), [&](int64_t i, dataset::ImageReader& reader) {
    likenesses.at(needed[i]).emplace(
        image::false_colour(reader(i, {1.0 * image::Likeness::side}).image, images.reading()));
  });
  std::vector<char> are_copies(pairs.size());
  eval::for_each_block(std::ssize(pairs), 1, [&](int64_t i, int64_t /*count*/) {
    const std::optional<image::Likeness>& one = likenesses.at(pairs[i].first);
    const std::optional<image::Likeness>& other = likenesses.at(pairs[i].second);
    are_copies[i] = static_cast<char>(one && other && one->is_copy_of(*other));
  });
  size_t joined = 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto [one, other] = pairs[i];
    if (are_copies[i] == 0 || sets.find(one) == sets.find(other)) continue;
    sets.join(one, other);
    ++joined;
  }
  return joined;
}

}  // namespace

void join_edited_copies(const dataset::ImageSet& images, const Appearance& appearance,
                        const eval::NeighbourGraph& by_features, DisjointSets& sets) {
  std::vector<Suspects> suspects;
  add_suspects(by_features, suspects_by_features, suspects);
  add_suspects(eval::NeighbourSearch{.count = 4,
                                     .wanted_recall = 0}(without_orientation(appearance.patterns)),
               suspects_by_pattern, suspects);
  std::ranges::sort(suspects);
  std::set<std::pair<int64_t, int64_t>> compared;
  Counter counter(std::ssize(suspects), [&](int64_t /*done*/, const std::string& /*time_left*/) {
    return fmt::format("looking for edited copies: compared {}",
                       count_of(std::ssize(compared), "pair"));
  });
  auto next = suspects.begin();
  for (size_t budget = least_pairs; compared.size() < budget && next != suspects.end();) {
    std::vector<std::pair<int64_t, int64_t>> pairs;
    for (; next != suspects.end() && pairs.size() < pairs_in_a_round; ++next) {
      if (sets.find(next->images.first) != sets.find(next->images.second) &&
          compared.insert(next->images).second)
        pairs.push_back(next->images);
    }
    if (!pairs.empty()) budget += pairs_for_a_find * join_if_copies(images, pairs, sets);
    counter.show(next - suspects.begin());
  }
}

}  // namespace swav::commands
