// An anomaly detector from good images: its bank of patches, and its threshold.

#include <cmath>
#include <numeric>
#include <set>

#include <ATen/ops/linear.h>
#include <nlohmann/json.hpp>

#include "base/counter.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "device/feed.h"
#include "embed/embed.h"
#include "fit/coreset.h"
#include "fit/good_images.h"
#include "fit/heads.h"
#include "fit/patch_table.h"
#include "launch/signals.h"
#include "tasks/anomaly/detector.h"

namespace swav::commands {
namespace {

constexpr int64_t most_images = 2048;
constexpr int64_t bank_rows = 8192;
constexpr int64_t bank_candidates = 1 << 17;

// The whitening has seen its images, so their scores are too low to set the threshold.
constexpr int64_t groups_for_each_that_whitens = 5;
constexpr int64_t most_whitening_images = 64;

// A bad image is one whose patches are far even from their eighth nearest in a random sample, since
// a few others may have the same defect.
constexpr int64_t density_rows = 4096;
constexpr int64_t density_neighbour = 8;
constexpr double fence = 3;  // interquartile ranges above the third quartile, as Tukey's far out
constexpr int64_t least_groups_for_suspects = 8;

// Files that follow each other tend to come from one lot or one day, and vouch for each other as no
// good image will for a new lot. Scores without them tell the user so. They do not set the
// threshold, since one that passes any new lot misses far more defects.
constexpr double reach_of_a_lot = 0.1;  // as a share of the images, on either side

int64_t count_distinct(std::span<const int64_t> groups) {
  return std::ssize(std::set(groups.begin(), groups.end()));
}

// Their groups are `taken`.
std::vector<int64_t> choose_whitening_images(std::span<const int64_t> groups,
                                             std::set<int64_t>& taken) {
  std::vector<int64_t> chosen;
  const Permutation order(std::ssize(groups), Random(0, Purpose::sampling));
  const size_t most_groups =
      std::max<int64_t>(count_distinct(groups) / groups_for_each_that_whitens, 1);
  for (int64_t i = 0; i < std::ssize(groups) && std::ssize(chosen) < most_whitening_images; ++i) {
    if (taken.size() < most_groups) taken.insert(groups[order[i]]);
    if (taken.contains(groups[order[i]])) chosen.push_back(order[i]);
  }
  std::ranges::sort(chosen);
  return chosen;
}

// Good patches, each with the place of its image.
struct Bank {
  at::Tensor rows;
  std::vector<int64_t> places;

  at::Tensor bias() const { return rows.square().sum(1).mul(-0.5); }
};

struct HeldOutScore {
  double as_new_object = 0;
  double as_new_lot = 0;
};

// Images are numbered by their places in the table.
class GoodPatches {
 public:
  GoodPatches(PatchTable own_table, std::span<const int64_t> groups, int64_t scored,
              at::Device device)
      : table(std::move(own_table)), scored_(scored), device_(device) {
    for (const int64_t image : table.images) groups_.push_back(groups[image]);
  }

  int64_t group(int64_t place) const { return groups_[place]; }

  int64_t count_groups(std::span<const int64_t> places) const {
    std::set<int64_t> distinct;
    for (const int64_t place : places) distinct.insert(group(place));
    return std::ssize(distinct);
  }

  Bank sample(std::span<const int64_t> places, int64_t most) const {
    std::vector<std::array<int64_t, 2>> all;
    for (const int64_t place : places) {
      for (int64_t row = table.starts[place]; row < table.starts[place + 1]; ++row)
        all.push_back({row, place});
    }
    Bank bank;
    std::vector<int64_t> rows;
    const Permutation order(std::ssize(all), Random(0, Purpose::sampling));
    for (int64_t i = 0; i < std::min(most, std::ssize(all)); ++i) {
      rows.push_back(all[order[i]][0]);
      bank.places.push_back(all[order[i]][1]);
    }
    bank.rows = table.features.index_select(0, device::upload(rows, at::kCPU)).to(device_);
    return bank;
  }

  // Each image's score by that nearest patch of other groups.
  std::vector<double> sparseness(const Bank& bank, std::span<const int64_t> places,
                                 int64_t neighbour) const {
    std::vector<double> scores;
    compare_with_others(bank, places, [&](int64_t place, const at::Tensor& products) {
      scores.push_back(score(place, std::get<0>(products.topk(neighbour)).slice(1, -1)));
    });
    return scores;
  }

  std::vector<HeldOutScore> held_out_scores(const Bank& bank,
                                            std::span<const int64_t> places) const {
    const at::Tensor owners = device::upload(bank.places, device_);
    const double reach = reach_of_a_lot * std::ssize(groups_);
    std::vector<HeldOutScore> scores;
    compare_with_others(bank, places, [&](int64_t place, const at::Tensor& products) {
      const double as_new_object = score(place, products);
      products.masked_fill_(owners.sub(place).abs().le(reach), -INFINITY);
      scores.push_back({as_new_object, score(place, products)});
    });
    return scores;
  }

  const PatchTable table;

 private:
  double score(int64_t place, const at::Tensor& products) const {
    const nn::Value distances = tasks::nearest_distances(table.of(place).to(device_), products);
    return mean_of_largest(reshape(distances, {-1}), scored_).tensor().item<double>();
  }

  // `use` gets each image's place, and the products of its patches with those of other groups.
  void compare_with_others(const Bank& bank, std::span<const int64_t> places,
                           const std::function<void(int64_t, const at::Tensor&)>& use) const {
    const at::Tensor groups =
        device::upload(groups_, device_).take(device::upload(bank.places, device_));
    const at::Tensor bias = bank.bias();
    Counter counter("scoring", std::ssize(places));
    for (int64_t done = 0; const int64_t place : places) {
      launch::throw_if_stopped();
      const at::Tensor of_others = bias.masked_fill(groups.eq(group(place)), -INFINITY);
      use(place, at::linear(table.of(place).to(device_), bank.rows, of_others));
      counter.show(++done);
    }
  }

  std::vector<int64_t> groups_;
  int64_t scored_;
  at::Device device_;
};

// The score that `share` of them do not exceed.
double score_at(std::vector<double> scores, double share) {
  std::ranges::sort(scores);
  const auto rank = static_cast<int64_t>(std::ceil(share * scores.size() - 1e-9));
  return scores[std::clamp<int64_t>(rank, 1, std::ssize(scores)) - 1];
}

// Takes them out of `places`, and returns them, the worst first.
std::vector<int64_t> remove_suspects(const GoodPatches& good, std::vector<int64_t>& places) {
  if (good.count_groups(places) < least_groups_for_suspects) return {};
  const Bank sample = good.sample(places, density_rows);
  const int64_t neighbour = std::clamp<int64_t>(sample.rows.size(0) / 64, 1, density_neighbour);
  const std::vector<double> scores = good.sparseness(sample, places, neighbour);
  const double upper = score_at(scores, 0.75);
  const double limit = upper + fence * (upper - score_at(scores, 0.25));
  std::vector<int64_t> suspects;
  std::erase_if(places, [&](int64_t place) {
    if (scores[place] > limit) suspects.push_back(place);
    return scores[place] > limit;
  });
  std::ranges::stable_sort(suspects, std::greater(), [&](int64_t place) { return scores[place]; });
  return suspects;
}

Bank choose_bank(const GoodPatches& good, std::span<const int64_t> places) {
  const Bank candidates = good.sample(places, bank_candidates);
  const std::vector<int64_t> chosen = farthest_first(candidates.rows, bank_rows);
  Bank bank{candidates.rows.index_select(0, device::upload(chosen, candidates.rows.device()))};
  for (const int64_t row : chosen) bank.places.push_back(candidates.places[row]);
  return bank;
}

struct Calibration {
  double threshold;
  double false_alarm_rate;  // to expect
  double rate_for_new_lot;
  int64_t images;
  int64_t groups;
};

// A new good object is as likely to be the highest of n + 1 as any of the n that were held out, so
// their highest score lets 1 / (n + 1) through, and no threshold from them can promise less.
Calibration calibrate(const dataset::ImageSet& images, const GoodPatches& good, const Bank& bank,
                      std::span<const int64_t> held_out, double wanted_rate) {
  const int64_t groups = good.count_groups(held_out);
  const double rate = std::max(wanted_rate, 1.0 / (groups + 1));
  if (rate > wanted_rate) {
    log::warn(
        "with {} held out, expect {:.3g}% false alarms and not {:.3g}%; that takes about {:.0f} "
        "different good objects",
        count_of(groups, "object"), 100 * rate, 100 * wanted_rate,
        std::ceil((1 / wanted_rate - 1) * groups_for_each_that_whitens /
                  (groups_for_each_that_whitens - 1)));
  }
  // A file is flagged if any of its tiles is.
  std::map<int64_t, HeldOutScore> by_file;
  for (size_t i = 0;
       const auto [as_new_object, as_new_lot] : good.held_out_scores(bank, held_out)) {
    HeldOutScore& highest = by_file[images.file_number(good.table.images[held_out[i++]])];
    highest = {std::max(highest.as_new_object, as_new_object),
               std::max(highest.as_new_lot, as_new_lot)};
  }
  std::vector<double> scores;
  scores.reserve(by_file.size());
  for (const auto& [file, highest] : by_file) scores.push_back(highest.as_new_object);
  const double threshold = score_at(scores, (1 - rate) * (groups + 1) / groups);
  const auto flagged_in_new_lot = std::ranges::count_if(
      by_file, [&](const auto& file) { return file.second.as_new_lot > threshold; });
  const int64_t files = std::ssize(by_file);
  return {threshold, rate, std::max(rate, 1.0 * flagged_in_new_lot / files), files, groups};
}

std::string describe_detector(const Calibration& found, int64_t images,
                              const std::vector<std::string>& suspects, bool as_json) {
  if (as_json) {
    return json_text(Json{{"expected_false_alarm_rate", 100 * found.false_alarm_rate},
                          {"new_lot_false_alarm_rate", 100 * found.rate_for_new_lot},
                          {"train_images", images},
                          {"held_out_images", found.images},
                          {"held_out_groups", found.groups},
                          {"suspects", suspects}}) +
           '\n';
  }
  std::string text = fmt::format(
      "expected false alarms: {:.3g}% of good images score over 1, by {} held out in {}\n",
      100 * found.false_alarm_rate, count_of(found.images, "image"),
      count_of(found.groups, "group"));
  if (found.rate_for_new_lot >= 2 * found.false_alarm_rate) {
    text += fmt::format(
        "a new lot may raise more: {:.0f}% score over 1 without the files near them in the order; "
        "add good images of each new lot, or lower --false-alarm-rate\n",
        100 * found.rate_for_new_lot);
  }
  if (suspects.empty()) return text;
  text += fmt::format(
      "left out {} as unlike the rest; if they are good, expect up to {:.1f}% more false alarms:\n",
      count_of(std::ssize(suspects), "image"), 100.0 * std::ssize(suspects) / images);
  for (const std::string& name : suspects) text += fmt::format("  {}\n", printable(name));
  return text;
}

[[noreturn]] void refuse_one_object(const dataset::ImageSet& images) {
  throw InputError(
      "{} shows one object, and a threshold takes others to test on; give good images of 25 "
      "different ones or more",
      images.source().string());
}

FittedHead fit_detector(const FitRequest& request, const eval::Extractor& extractor,
                        const dataset::ImageSet& all, const std::string& normal_class) {
  const model::Backbone& backbone = *extractor.model.backbone;
  const auto stages = tasks::PatchStages::usual(extractor.model);
  const double side = median_side(all);
  const int size = detailed_size(extractor.model, stages, side);
  if (side > 2 * size)
    log::warn(
        "the images are seen at {:.0f}% of their size; to find defects of a few pixels, add --tile "
        "{}",
        100 * size / side, size);
  const int64_t patches =
      std::max<int64_t>(stages.patches(backbone, size), most_patches / most_images);
  const dataset::ImageSet images =
      take_whole_files(all, std::max<int64_t>(most_patches / patches, 2));
  const std::vector<int64_t> groups = find_objects(images);
  if (count_distinct(groups) < 2) refuse_one_object(images);

  std::set<int64_t> whitened;
  const image::DenseView view = tasks::anomaly_view(backbone, stages, size);
  const GoodPatches good(
      collect_patches(extractor, {stages}, {std::bind_front(tasks::whole_in, view)}, images,
                      images.subset(choose_whitening_images(groups, whitened)))[0],
      groups, tasks::scored_patches(backbone, stages, size), extractor.hardware.device);
  std::vector<int64_t> places(good.table.images.size());
  std::iota(places.begin(), places.end(), 0);
  std::vector<std::string> suspects;
  for (const int64_t place : remove_suspects(good, places))
    suspects.push_back(images.name(good.table.images[place]));
  Bank bank = choose_bank(good, places);
  std::erase_if(places, [&](int64_t place) { return whitened.contains(good.group(place)); });
  if (places.empty() || good.count_groups(bank.places) < 2) refuse_one_object(images);
  const Calibration found = calibrate(images, good, bank, places, request.false_alarm_rate);

  // Below this, a distance is rounding error.
  const double least = 1e-2 * bank.rows.norm(2, 1).max().item<double>() + 1e-6;
  const double scale = 1 / std::max(found.threshold, least);
  bank.rows = bank.rows.mul(scale);
  FittedHead head{good.table.tensors(scale),
                  tasks::anomaly_metadata(stages, normal_class),
                  image::View::whole(size),
                  {images}};
  const std::string module = tasks::bank_module;
  head.tensors.insert({{module + ".weight", bank.rows}, {module + ".bias", bank.bias()}});
  const int64_t count = std::ssize(good.table.images);
  head.summary =
      fmt::format("a bank of {} patches from {}, by {} at {} pixels",
                  with_commas(bank.rows.size(0)), count_of(count, "image"), stages.text(), size);
  head.result = describe_detector(found, count, suspects, request.json);
  return head;
}

}  // namespace

FittedHead fit_anomalies(const FitRequest& request, const eval::Extractor& extractor) {
  const GoodImages good = open_good_images(request, extractor.model.spec.reading);
  check_images(good.images, extractor.world);
  FittedHead head;
  extractor.world.on_lead([&] { head = fit_detector(request, extractor, good.images, good.name); });
  return head;
}

}  // namespace swav::commands
