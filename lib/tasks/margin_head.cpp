// Deng et al., "ArcFace", 2019 (equation 4), and An et al., "Partial FC", 2021.

#include "tasks/margin_head.h"

#include <algorithm>
#include <cmath>

#include <ATen/core/List.h>

#include "device/upload.h"
#include "loader/sampler.h"
#include "model/head.h"
#include "ops/gather.h"
#include "tasks/head.h"
#include "tasks/softmax.h"

namespace swav::tasks {
namespace {

at::Tensor with_margin(const at::Tensor& cosines, const Margin& margin) {
  if (margin.m1 == 1 && margin.m2 == 0) return cosines.sub(margin.m3);
  constexpr double edge = 1 - 1e-6;  // The angle's slope is infinite at ±1.
  return cosines.clamp(-edge, edge).acos().mul(margin.m1).add(margin.m2).cos().sub(margin.m3);
}

class MarginHead : public Head {
 public:
  explicit MarginHead(const HeadContext& context)
      : options_(context.options),
        ranks_(context.ranks),
        hosts_(context.hosts),
        seed_(context.seed),
        classes_(context.classes),
        own_(dist::Share::of(classes_, ranks_)),
        projection_(context.scope, context.model, context.features),
        centres_(context.scope.sharded_matrix("class_centres.weight", classes_,
                                              context.model.feature_dim, model::Init::normal(0.01),
                                              ranks_)) {}

  // Every rank scores the global batch against its own centres.
  at::Tensor loss(const at::Tensor& features, std::span<const int64_t> labels, int64_t step,
                  model::Pass& pass) const override {
    const at::Tensor embeddings =
        ops::gather_with_gradient(projection_(features, pass), ranks_).flatten(0, 2);
    const Choice choice =
        choose(repeat_each(gather_labels(labels, hosts_), features.size(1)), step);
    const at::Tensor rows = upload(choice.rows);
    const at::Tensor columns = upload(choice.columns);

    const at::Tensor centres = model::unit_length(choice.centres);
    const at::Tensor cosines =
        embeddings.index_select(0, rows).mul(centres.index_select(0, columns)).sum(1);
    const at::Tensor true_logits = with_margin(cosines, options_.margin).mul(options_.scale);
    const at::Tensor all = embeddings.mul(options_.scale).mm(centres.t());
    all.index_put_(c10::List<std::optional<at::Tensor>>({rows, columns}), true_logits);
    const at::Tensor truth = all.new_zeros({all.size(0)}).index_copy(0, rows, true_logits);
    return cross_entropy(all, truth, choice.classes, options_.label_smoothing, ranks_)
        .view({ranks_.size(), -1})[ranks_.rank()]
        .mean();
  }

  at::Tensor embed(const at::Tensor& features, model::Pass& pass) const override {
    return projection_(features.unsqueeze(1), pass).squeeze(1);
  }

  int64_t embedding_size() const override { return centres_.size(1); }

  at::Tensor logits(const at::Tensor& features, model::Pass& pass) const override {
    return embed(features, pass)
        .mul(options_.scale)
        .mm(centres_.t())
        .div(centres_.norm(2, {1}).clamp_min(1e-12));
  }

  const dist::Group& holders() const override { return ranks_; }

 private:
  // This rank's centres in a step, and the rows whose true class is at a column among them.
  struct Choice {
    int64_t classes;  // over all ranks
    at::Tensor centres;
    std::vector<int64_t> rows;
    std::vector<int64_t> columns;
  };

  Choice choose(std::span<const int64_t> labels, int64_t step) const {
    Choice choice{classes_, centres_};
    const bool samples = options_.sample_classes < 1;
    std::vector<int64_t> kept;  // counted from this rank's first class
    if (samples) {
      const std::vector<int64_t> sampled =
          sample_classes(labels, classes_, options_.sample_classes, seed_, step);
      for (const int64_t label : sampled) {
        if (own_.contains(label)) kept.push_back(label - own_.begin);
      }
      choice = {std::ssize(sampled), centres_.index_select(0, upload(kept))};
    }
    for (int64_t row = 0; row < std::ssize(labels); ++row) {
      if (!own_.contains(labels[row])) continue;
      const int64_t column = labels[row] - own_.begin;
      choice.rows.push_back(row);
      choice.columns.push_back(samples ? std::ranges::lower_bound(kept, column) - kept.begin()
                                       : column);
    }
    return choice;
  }

  at::Tensor upload(std::span<const int64_t> values) const {
    return device::upload(values, centres_.device());
  }

  HeadOptions options_;
  const dist::Group& ranks_;
  const dist::Group& hosts_;
  uint64_t seed_;
  int64_t classes_;
  dist::Share own_;
  model::ProjectionHead projection_;
  at::Tensor centres_;  // [own classes, feature_dim]
};

}  // namespace

std::vector<int64_t> sample_classes(std::span<const int64_t> labels, int64_t classes, double share,
                                    uint64_t seed, int64_t step) {
  std::vector<bool> is_chosen(classes);
  std::vector<int64_t> chosen;
  const auto include = [&](int64_t label) {
    if (!is_chosen[label]) chosen.push_back(label);
    is_chosen[label] = true;
  };
  std::ranges::for_each(labels, include);
  const Permutation order(classes, Random(seed, Purpose::sampling, {static_cast<uint64_t>(step)}));
  const int64_t wanted = std::llround(share * classes);
  for (int64_t position = 0; std::ssize(chosen) < wanted; ++position) include(order[position]);
  std::ranges::sort(chosen);
  return chosen;
}

std::unique_ptr<Head> make_margin_head(const HeadContext& context) {
  return std::make_unique<MarginHead>(context);
}

}  // namespace swav::tasks
