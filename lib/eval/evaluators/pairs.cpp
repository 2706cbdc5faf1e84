#include "dataset/tables/pairs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "device/feed.h"
#include "eval/evaluator.h"
#include "eval/metrics/verification.h"

namespace swav::eval {
namespace {

template <typename Pairs>
int64_t count_different(const Pairs& pairs) {
  return std::ranges::count_if(pairs, [](const auto& pair) { return !pair.is_same; });
}

template <typename Pairs>
void require_enough(const Pairs& pairs, const fs::path& list) {
  const int64_t different = count_different(pairs);
  const int64_t same = std::ssize(pairs) - different;
  if (same > 0 && different > 0 && std::ssize(pairs) >= verification_folds) return;
  throw InputError(
      "{} has {} same and {} different pairs of readable images; give it at least {} pairs, of "
      "both kinds",
      list.string(), same, different, verification_folds);
}

class PairEvaluator : public Evaluator {
 public:
  PairEvaluator(dataset::PairList list, double false_accept_rate)
      : Evaluator(list.images), list_(std::move(list)), false_accept_rate_(false_accept_rate) {}

  bool scores_each_image() const override { return false; }

  uint64_t fingerprint() const override {
    Hasher hasher;
    hasher.add(std::to_string(list_.images.fingerprint()));
    for (const dataset::Pair& pair : list_.pairs)
      hasher.add(fmt::format(" {} {} {}", pair.first, pair.second, pair.is_same));
    return hasher.value();
  }

  std::vector<std::string> notes() const override {
    const int64_t different = count_different(list_.pairs);
    std::vector<std::string> notes = list_.images.notes();
    if (different * false_accept_rate_ >= 1) return notes;
    notes.push_back(fmt::format(
        "{} has {}, too few to measure a false-accept rate of {:g}, so the true-accept rate is "
        "that at none; add pairs or raise the rate",
        list_.images.source().string(), count_of(different, "different pair"), false_accept_rate_));
    return notes;
  }

 private:
  Metrics score(const Extractor& extractor) override {
    const at::Tensor embeddings = embed(extractor);
    const int64_t columns = embeddings.size(1);
    std::vector<ScoredPair> scored;
    for (const dataset::Pair& pair : list_.pairs) {
      const float* first = embeddings.const_data_ptr<float>() + pair.first * columns;
      const float* second = embeddings.const_data_ptr<float>() + pair.second * columns;
      if (first[0] == 0 || second[0] == 0) continue;
      const float cosine = std::inner_product(first + 1, first + columns, second + 1, 0.0F);
      scored.push_back({cosine, pair.is_same});
    }
    require_enough(scored, list_.images.source());
    if (!embeddings.sum().isfinite().item<bool>())
      return {{"pair_accuracy", NAN}, {"pair_accuracy_std", NAN}, {"pair_tar", NAN}};
    const FoldedAccuracy accuracy = ten_fold_accuracy(scored);
    return {{"pair_accuracy", accuracy.mean},
            {"pair_accuracy_std", accuracy.stddev},
            {"pair_tar", true_accept_rate(scored, false_accept_rate_)}};
  }

  // On the CPU of every rank, a row for each image: whether it was readable, then its embedding.
  at::Tensor embed(const Extractor& extractor) const {
    const model::Head& head = *extractor.model.head;
    const int64_t columns =
        head.outputs.embedding > 0 ? head.outputs.embedding : extractor.model.backbone->features();
    nn::Pass pass(nn::Mode::evaluate, extractor.hardware.type);
    const at::Tensor all = at::zeros({list_.images.size(), 1 + columns}, at::kFloat);
    extractor.with_fixed_precision().for_each_batch(list_.images, [&](const FeatureBatch& batch) {
      if (batch.images.empty()) return;
      const at::Tensor rows = device::upload(batch.images, at::kCPU);
      all.select(1, 0).index_fill_(0, rows, 1);
      all.slice(1, 1).index_copy_(0, rows, head.embed(batch.features, pass).tensor().cpu());
    });
    extractor.world.host().sum(all);
    return all;
  }

  dataset::PairList list_;
  double false_accept_rate_;
};

}  // namespace

std::unique_ptr<Evaluator> pair_evaluator(const fs::path& list, double false_accept_rate,
                                          image::Reading reading) {
  reading.tile = 0;  // A pair is of whole images.
  dataset::PairList read = dataset::read_pairs(list);
  require_enough(read.pairs, list);
  read.images = read.images.read_as(reading);
  return std::make_unique<PairEvaluator>(std::move(read), false_accept_rate);
}

}  // namespace swav::eval
