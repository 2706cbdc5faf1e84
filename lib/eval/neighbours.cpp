// An inverted file (Sivic and Zisserman, 2003), made of matrix products. k-means puts the points
// into cells, and each point is compared with the members of its nearest cells, on the leading
// principal components. The best few are then ranked by their true distances.

#include "eval/neighbours.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/bincount.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

#include "base/counter.h"
#include "base/random.h"
#include "device/feed.h"
#include "eval/shortlists.h"

namespace swav::eval {
namespace {

constexpr int64_t most_components = 128;
constexpr int64_t sample_for_a_cell = 32;
constexpr int cell_rounds = 6;
constexpr int64_t largest_cell = 16;   // times the mean; only a crowd of copies makes a larger one
constexpr int64_t trial_points = 400;  // to choose the effort by, and as many to measure the recall
constexpr int64_t rows_ranked_at_once = 256;

struct Effort {
  int64_t probes;  // cells that a point visits
  int64_t length;  // of its shortlist
};

float distance(const float* one, const float* other, int64_t width) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < width; ++i) sum += (one[i] - other[i]) * (one[i] - other[i]);
  return std::sqrt(sum);
}

// The nearest `count` of each shortlist, where list i is that of the point `rows[i]`. Points that
// follow each other should share neighbours, which are then read once.
NeighbourGraph rank(const Points& points, std::span<const int64_t> rows, const Shortlists& lists,
                    int64_t count) {
  const NeighbourGraph graph{at::empty({std::ssize(rows), count}, at::kLong),
                             at::empty({std::ssize(rows), count}, at::kFloat)};
  for_each_block(std::ssize(rows), rows_ranked_at_once, [&](int64_t first, int64_t size) {
    std::vector<std::vector<int64_t>> candidates;
    std::vector<int64_t> needed;
    for (int64_t i = first; i < first + size; ++i) {
      std::vector<int64_t>& own = candidates.emplace_back(lists.of(i));
      std::erase(own, rows[i]);
      for (int64_t any = 0; std::ssize(own) < count; ++any) {  // if its cells were nearly empty
        if (any != rows[i] && std::ranges::count(own, any) == 0) own.push_back(any);
      }
      needed.insert(needed.end(), own.begin(), own.end());
      needed.push_back(rows[i]);
    }
    std::ranges::sort(needed);
    needed.erase(std::ranges::unique(needed).begin(), needed.end());
    const at::Tensor values = points.take(needed).contiguous();
    const auto point = [&, start = values.const_data_ptr<float>()](int64_t row) {
      return start + (std::ranges::lower_bound(needed, row) - needed.begin()) * points.width();
    };
    auto* distances = graph.distances.data_ptr<float>() + first * count;
    auto* nearest = graph.rows.data_ptr<int64_t>() + first * count;
    for (int64_t i = 0; i < size; ++i) {
      std::vector<std::pair<float, int64_t>> others;
      for (const float* own = point(rows[first + i]); const int64_t other : candidates[i])
        others.emplace_back(distance(own, point(other), points.width()), other);
      std::ranges::sort(others);
      for (const auto& other : std::span(others).first(count))
        std::tie(*distances++, *nearest++) = other;
    }
  });
  return graph;
}

NeighbourGraph search_exactly(const Points& points, const std::vector<int64_t>& rows,
                              int64_t count) {
  Shortlists lists(points.take(rows), count + 1);
  lists.offer_to_all(points);
  return rank(points, rows, lists, count);
}

// A neighbour as near as the last true one is as good, since copies tie.
double recall_of(const at::Tensor& distances, const at::Tensor& true_distances) {
  return distances.le(true_distances.slice(1, -1).add(1e-6)).to(at::kFloat).mean().item<double>();
}

// Lloyd's k-means on a sample.
at::Tensor find_centres(const Points& points, int64_t cells) {
  const at::Tensor sample = points.sample(cells * sample_for_a_cell);
  at::Tensor centres = Points(sample).sample(cells);
  for (int round = 0; round < cell_rounds; ++round) {
    const at::Tensor own = device::upload(nearest_among(sample, centres), at::kCPU);
    const at::Tensor sizes = at::bincount(own, {}, centres.size(0)).unsqueeze(1);
    const at::Tensor sums = at::zeros_like(centres).index_add_(0, own, sample);
    centres = at::where(sizes.gt(0), sums.div(sizes), centres);
  }
  return centres;
}

class InvertedFile {
 public:
  explicit InvertedFile(const Points& points)
      : reduced_(principal_components(points, most_components)),
        centres_(find_centres(reduced_, std::lround(2 * std::sqrt(points.size())))),
        homes_(nearest_among(reduced_, centres_)),
        members_(centres_.size(0)) {
    for (int64_t row = 0; row < points.size(); ++row) members_[homes_[row]].push_back(row);
  }

  // The points, cell by cell.
  std::vector<int64_t> order() const {
    std::vector<int64_t> rows;
    for (const std::vector<int64_t>& own : members_)
      rows.insert(rows.end(), own.begin(), own.end());
    return rows;
  }

  Shortlists search(const std::vector<int64_t>& rows, Effort effort) const {
    const Points queries = reduced_.subset(rows);
    const std::vector<std::vector<int32_t>> visitors = visitors_of_cells(queries, effort.probes);
    const size_t most = largest_cell * homes_.size() / members_.size();
    Shortlists lists(queries, effort.length);
    Counter counter("finding the neighbours of", queries.size());
    for (size_t cell = 0; cell < members_.size(); ++cell) {
      // A point meets only its own part of a crowd, which keeps the time from growing as its
      // square.
      const std::span<const int64_t> all = members_[cell];
      std::vector<std::vector<int64_t>> parts((all.size() + most - 1) / most);
      if (all.empty()) continue;
      for (const int32_t query : visitors[cell]) {
        const size_t place = std::ranges::lower_bound(all, rows[query]) - all.begin();
        parts[std::min(place / most, parts.size() - 1)].push_back(query);
      }
      for (size_t part = 0; part < parts.size(); ++part) {
        const auto some = all.subspan(part * most, std::min(most, all.size() - part * most));
        if (!parts[part].empty()) lists.offer(parts[part], reduced_.take(some), some);
      }
      counter.show(static_cast<int64_t>((cell + 1) * rows.size() / members_.size()));
    }
    return lists;
  }

 private:
  std::vector<std::vector<int32_t>> visitors_of_cells(const Points& queries, int64_t probes) const {
    Shortlists cells(queries, probes);
    cells.offer_to_all(centres_);
    std::vector<std::vector<int32_t>> visitors(members_.size());
    for (int32_t query = 0; query < queries.size(); ++query) {
      for (const int64_t cell : cells.of(query)) visitors[cell].push_back(query);
    }
    return visitors;
  }

  Points reduced_;
  at::Tensor centres_;
  std::vector<int64_t> homes_;
  std::vector<std::vector<int64_t>> members_;
};

// The least that reaches `wanted`, or else the most that is allowed. Half of what may be missed is
// granted to the shortlists.
Effort choose_effort(const std::function<double(Effort)>& recall_at, int64_t count, double wanted) {
  const Effort most{.probes = 128, .length = 8 * count};
  Effort effort{most.probes, count + 2};
  while (effort.length < most.length && recall_at(effort) < (1 + wanted) / 2)
    effort.length += effort.length / 4 + 1;
  for (effort.probes = 2; effort.probes < most.probes && recall_at(effort) < wanted;)
    effort.probes += effort.probes / 8 + 1;
  return effort;
}

}  // namespace

NeighbourGraph NeighbourSearch::operator()(const Points& points) const {
  const int64_t size = points.size();
  const int64_t kept = std::min(count, size - 1);
  if (size <= most_exact) return search_exactly(points.all(), numbers_below(size), kept);

  const InvertedFile file(points);
  Effort effort{.probes = 2, .length = kept + 2};
  std::vector<int64_t> checked;
  at::Tensor truth;
  if (wanted_recall > 0) {
    const int64_t half = std::min(trial_points, size / 2);
    checked = Random(0, Purpose::sampling).distinct(2 * half, size);
    const std::vector<at::Tensor> halves = search_exactly(points, checked, kept).distances.chunk(2);
    const std::vector<int64_t> tried(checked.begin(), checked.begin() + half);
    checked.erase(checked.begin(), checked.begin() + half);
    truth = halves[1];
    const auto recall_at = [&](Effort trial) {
      return recall_of(rank(points, tried, file.search(tried, trial), kept).distances, halves[0]);
    };
    effort = choose_effort(recall_at, kept, wanted_recall);
  }
  const std::vector<int64_t> order = file.order();
  const NeighbourGraph by_cell = rank(points, order, file.search(order, effort), kept);
  const at::Tensor places = device::upload(order, at::kCPU).argsort();
  NeighbourGraph graph{by_cell.rows.index_select(0, places),
                       by_cell.distances.index_select(0, places)};
  if (truth.defined()) graph.recall = recall_of(Points(graph.distances).take(checked), truth);
  return graph;
}

}  // namespace swav::eval
