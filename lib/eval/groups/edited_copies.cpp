// Comparing two images' pixels takes milliseconds, so it is done for the likeliest pairs first, and
// only while it keeps finding copies.

#include "eval/groups/edited_copies.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include <ATen/ops/arange.h>

#include "base/counter.h"
#include "base/text.h"
#include "dataset/reader.h"
#include "eval/shortlists.h"
#include "image/likeness.h"
#include "nn/value.h"

namespace swav::eval {
namespace {

constexpr int64_t suspects_by_features = 3;
constexpr int64_t suspects_by_pattern = 1;
constexpr size_t pairs_in_a_round = 400;
constexpr size_t least_pairs = 1200;     // or one round, without features
constexpr size_t pairs_for_a_find = 10;  // more that each new copy earns

struct Suspects {
  float distance;  // over that which is usual around them
  std::pair<int64_t, int64_t> images;

  auto operator<=>(const Suspects&) const = default;
};

void add_suspects(const NeighbourGraph& graph, int64_t each, std::vector<Suspects>& all) {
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
Points without_orientation(const at::Tensor& patterns) {
  constexpr int64_t frequencies = 8;
  const auto side = static_cast<int64_t>(std::sqrt(patterns.size(1)));
  const at::Tensor waves =
      at::arange(side).add(0.5).outer(at::arange(frequencies).mul(std::numbers::pi / side)).cos();
  const auto take = [=](std::span<const int64_t> rows) {
    const at::Tensor squares = Points(patterns).take(rows).to(at::kFloat).view({-1, side, side});
    const at::Tensor sizes = waves.t().matmul(squares.matmul(waves)).abs().sqrt();
    const at::Tensor both = sizes.add(sizes.mT()).triu().add(sizes.sub(sizes.mT()).abs().tril());
    return nn::unit_length(both.flatten(1));
  };
  return {patterns.size(0), frequencies * frequencies, take};
}

// An image of one of several sets, which are numbered one after the other.
std::pair<const dataset::ImageSet&, int64_t> locate(const std::vector<dataset::ImageSet>& sets,
                                                    int64_t number) {
  auto set = sets.begin();
  for (; number >= set->size(); ++set) number -= set->size();
  return {*set, number};
}

// The tiles at a scene's edge overlap their neighbours.
bool are_of_one_file(const std::vector<dataset::ImageSet>& sets, std::pair<int64_t, int64_t> pair) {
  const auto [set, image] = locate(sets, pair.first);
  const auto [other_set, other] = locate(sets, pair.second);
  return &set == &other_set && set.file_number(image) == set.file_number(other);
}

// Those of the pairs that are copies.
std::vector<Match> compare_pixels(const std::vector<dataset::ImageSet>& sets,
                                  const std::vector<std::pair<int64_t, int64_t>>& pairs) {
  std::map<int64_t, std::optional<image::Likeness>> likenesses;
  for (const auto& [one, other] : pairs) likenesses.insert({{one, {}}, {other, {}}});
  for (int64_t first = 0; const dataset::ImageSet& set : sets) {
    std::vector<int64_t> needed;
    for (const auto& [number, unused] : likenesses) {
      if (number >= first && number < first + set.size()) needed.push_back(number - first);
    }
    dataset::for_each_readable(set.subset(needed), [&](int64_t i, dataset::ImageReader& reader) {
      likenesses.at(first + needed[i])
          .emplace(
              image::false_colour(reader(i, {1.0 * image::Likeness::side}).image, set.reading()));
    });
    first += set.size();
  }
  std::vector<Match> matches(pairs.size());
  for_each_block(std::ssize(pairs), 1, [&](int64_t i, int64_t /*count*/) {
    const std::optional<image::Likeness>& one = likenesses.at(pairs[i].first);
    const std::optional<image::Likeness>& other = likenesses.at(pairs[i].second);
    if (one && other && one->is_copy_of(*other)) matches[i] = {pairs[i].first, pairs[i].second, 1};
  });
  std::erase_if(matches, [](const Match& match) { return match.score == 0; });
  return matches;
}

}  // namespace

std::vector<Match> join_edited_copies(const std::vector<dataset::ImageSet>& sets,
                                      const at::Tensor& patterns,
                                      const std::optional<NeighbourGraph>& by_features,
                                      DisjointSets& known) {
  std::vector<Suspects> suspects;
  if (by_features) add_suspects(*by_features, suspects_by_features, suspects);
  add_suspects(NeighbourSearch{.count = 4, .wanted_recall = 0}(without_orientation(patterns)),
               suspects_by_pattern, suspects);
  std::ranges::sort(suspects);
  std::set<std::pair<int64_t, int64_t>> compared;
  Counter counter(std::ssize(suspects), [&](int64_t /*done*/, const std::string& /*time_left*/) {
    return fmt::format("looking for edited copies: compared {}",
                       count_of(std::ssize(compared), "pair"));
  });
  std::vector<Match> found;
  const size_t granted = by_features ? least_pairs : pairs_in_a_round;
  for (auto next = suspects.begin();
       next != suspects.end() && compared.size() < granted + pairs_for_a_find * found.size();) {
    std::vector<std::pair<int64_t, int64_t>> pairs;
    for (; next != suspects.end() && pairs.size() < pairs_in_a_round; ++next) {
      if (known.find(next->images.first) != known.find(next->images.second) &&
          !are_of_one_file(sets, next->images) && compared.insert(next->images).second)
        pairs.push_back(next->images);
    }
    for (const Match& match : compare_pixels(sets, pairs)) {
      if (known.find(match.one) != known.find(match.other)) found.push_back(match);
      known.join(match.one, match.other);
    }
    counter.show(next - suspects.begin());
  }
  return found;
}

}  // namespace swav::eval
