#include "eval/metrics/coco.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace swav::eval {
namespace {

using dataset::Box;

constexpr int iou_thresholds = 10;
constexpr int recall_points = 101;
constexpr size_t most_detections = 100;
constexpr std::array<std::array<double, 2>, 4> area_ranges = {
    {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};

double threshold_at(int i) { return i == iou_thresholds - 1 ? 0.95 : 0.5 + i * ((0.95 - 0.5) / 9); }
bool is_outside(double area, int range) {
  return area < area_ranges.at(range)[0] || area > area_ranges.at(range)[1];
}

double overlap(const Box& found, const Box& object) {
  if (!object.is_crowd) return found.iou(object);
  const double shared = found.intersection(object);
  return shared > 0 ? shared / (found.width * found.height) : 0;
}

// The free object that overlaps most, the later of equals, and an ignored one only if no other will
// do.
int best_object(std::span<const double> overlaps, std::span<const int> order, size_t counted,
                std::span<const char> is_taken, double least) {
  int best = -1;
  for (size_t i = 0; i < order.size() && (i != counted || best < 0); ++i) {
    if (is_taken[i] != 0 || overlaps[order[i]] < least) continue;
    least = overlaps[order[i]];
    best = static_cast<int>(i);
  }
  return best;
}

struct Mean {
  double sum = 0;
  int64_t count = 0;

  void add(double value) {
    sum += value;
    ++count;
  }
  double value() const { return count > 0 ? sum / count : -1; }
};

}  // namespace

void CocoScores::add(int64_t order, std::span<const Box> truth, std::vector<Detection> found) {
  std::vector<Box> objects(truth.begin(), truth.end());
  std::ranges::stable_sort(objects, {}, &Box::label);
  for (const Box& object : objects) {
    for (int range = 0; range < ranges; ++range)
      objects_.at(object.label).at(range) +=
          !object.is_crowd && !object.is_difficult && !is_outside(object.area, range);
  }
  std::ranges::stable_sort(
      found, {}, [](const Detection& each) { return std::pair(each.box.label, -each.score); });
  for (auto first = found.begin(); first != found.end();) {
    const int label = first->box.label;
    const auto end = std::find_if(first, found.end(),
                                  [&](const Detection& each) { return each.box.label != label; });
    match(order, std::ranges::equal_range(objects, label, {}, &Box::label),
          {first, std::min<size_t>(end - first, most_detections)});
    first = end;
  }
}

void CocoScores::match(int64_t order, std::span<const Box> truth,
                       std::span<const Detection> found) {
  std::vector<double> overlaps;
  for (int32_t place = 0; const Detection& each : found) {
    outcomes_.push_back({each.score, order, each.box.label, place++});
    for (const Box& object : truth) overlaps.push_back(overlap(each.box, object));
  }
  const std::span<Outcome> outcomes = std::span(outcomes_).last(found.size());
  std::vector<int> objects(truth.size());
  std::vector<char> is_taken;
  for (int range = 0; range < ranges; ++range) {
    std::iota(objects.begin(), objects.end(), 0);
    const auto counts = [&](int i) {
      return !truth[i].is_crowd && !truth[i].is_difficult && !is_outside(truth[i].area, range);
    };
    const size_t counted = objects.size() - std::ranges::stable_partition(objects, counts).size();
    for (int threshold = 0; threshold < iou_thresholds; ++threshold) {
      is_taken.assign(objects.size(), 0);
      for (size_t i = 0; i < found.size(); ++i) {
        const int best = best_object(std::span(overlaps).subspan(i * truth.size(), truth.size()),
                                     objects, counted, is_taken, threshold_at(threshold));
        const bool is_ignored = best < 0
                                    ? is_outside(found[i].box.width * found[i].box.height, range)
                                    : std::cmp_greater_equal(best, counted);
        if (best >= 0) is_taken[best] = static_cast<char>(!truth[objects[best]].is_crowd);
        outcomes[i].is_matched.at(range) |= (best >= 0) << threshold;
        outcomes[i].is_ignored.at(range) |= is_ignored << threshold;
      }
    }
  }
}

std::string CocoScores::bytes() const {
  std::string all(reinterpret_cast<const char*>(objects_.data()), std::span(objects_).size_bytes());
  return all.append(reinterpret_cast<const char*>(outcomes_.data()),
                    std::span(outcomes_).size_bytes());
}

void CocoScores::add_bytes(std::string_view bytes) {
  for (std::array<int64_t, ranges>& own : objects_) {
    std::array<int64_t, ranges> theirs;
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(theirs.data()), sizeof theirs));
    std::ranges::transform(own, theirs, own.begin(), std::plus());
  }
  const size_t before = outcomes_.size();
  outcomes_.resize(before + bytes.size() / sizeof(Outcome));
  bytes.copy(reinterpret_cast<char*>(outcomes_.data() + before), bytes.size());
}

// The AP, and the recall with 1, 10 and 100 detections an image.
std::array<double, 4> CocoScores::score(std::span<const Outcome> outcomes, int64_t objects,
                                        int range, int threshold) {
  std::array<double, 4> result{};
  std::vector<double> precisions;  // at each hit
  double seen = 0;
  for (const Outcome& outcome : outcomes) {
    if (outcome.is_ignored.at(range) >> threshold & 1) continue;
    ++seen;
    if (!(outcome.is_matched.at(range) >> threshold & 1)) continue;
    precisions.push_back((std::ssize(precisions) + 1) /
                         (seen + std::numeric_limits<double>::epsilon()));
    result[1] += outcome.place < 1;
    result[2] += outcome.place < 10;
    ++result[3];
  }
  for (int64_t i = std::ssize(precisions) - 2; i >= 0; --i)
    precisions[i] = std::max(precisions[i], precisions[i + 1]);
  size_t hit = 0;
  for (int point = 0; point < recall_points; ++point) {
    while (hit < precisions.size() && (hit + 1.0) / objects < point * 0.01) ++hit;
    if (hit < precisions.size()) result[0] += precisions[hit] / recall_points;
  }
  for (double& recall : std::span(result).subspan(1)) recall /= objects;
  return result;
}

CocoScores::Metrics CocoScores::metrics() {
  std::ranges::sort(outcomes_, {}, [](const Outcome& each) {
    return std::tuple(each.label, -each.score, each.order, each.place);
  });
  std::array<Mean, 12> means;
  Metrics result;
  for (int label = 0; label < std::ssize(objects_); ++label) {
    const std::span<const Outcome> own =
        std::ranges::equal_range(outcomes_, label, {}, &Outcome::label);
    Mean of_class;
    for (int i = 0; i < ranges * iou_thresholds; ++i) {
      const int range = i / iou_thresholds;
      const int threshold = i % iou_thresholds;
      if (objects_[label].at(range) == 0) continue;
      const auto [ap, at_1, at_10, at_100] =
          score(own, objects_[label].at(range), range, threshold);
      means.at(range == 0 ? 0 : 2 + range).add(ap);
      means.at(8 + range).add(at_100);
      if (range > 0) continue;
      of_class.add(ap);
      means[6].add(at_1);
      means[7].add(at_10);
      if (threshold % 5 == 0) means.at(1 + threshold / 5).add(ap);
    }
    result.classes.push_back(of_class.value());
  }
  std::ranges::transform(means, result.all.begin(), &Mean::value);
  return result;
}

}  // namespace swav::eval
