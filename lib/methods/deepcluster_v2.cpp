// DeepCluster-v2, from appendix D of the SwAV paper: before each epoch, cluster the embeddings that
// the last one left in a memory bank, then learn to predict each image's clusters.

#include <cmath>

#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "base/text.h"
#include "device/feed.h"
#include "eval/kmeans.h"
#include "methods/registry.h"

namespace swav::methods {
namespace {

struct DeepClusterOptions {
  std::vector<int64_t> prototypes = {3000, 3000, 3000};
  double temperature = 0.1;
  std::vector<int64_t> assign_crops = {0, 1};
  int kmeans_rounds = 10;
};

const model::PrototypeHead& attach_centroids(const DeepClusterOptions& options,
                                             const Context& context) {
  std::vector<model::PrototypeHead::Prototypes> sets;
  for (const int64_t clusters : options.prototypes) {
    if (clusters > context.images.size()) {
      context.config.refuse(
          "method.prototypes",
          fmt::format("asks for {} clusters of {}; use far fewer than there are images", clusters,
                      count_of(context.images.size(), "image")));
    }
    sets.push_back({.name = fmt::format("prototypes.prototypes{}.weight", sets.size()),
                    .count = clusters,
                    .is_learned = false});
  }
  return context.model.attach_projection(sets);
}

class DeepCluster : public Method {
 public:
  DeepCluster(DeepClusterOptions options, const Context& context)
      : options_(std::move(options)),
        context_(context),
        head_(attach_centroids(options_, context)),
        share_(dist::Share::of(context.images.size(), context.world.all())),
        centroids_(head_.prototypes) {
    const int64_t images = context.images.size();
    const int64_t dimensions = context.feature_dim();
    State& state = context.model.state;
    bank_ = state.add(
        {.name = "method.bank",
         .tensor = at::zeros({std::ssize(options_.assign_crops), share_.count, dimensions},
                             context.on_device(at::kFloat)),
         .sharding = State::Sharding{.dim = 1, .total = images}});
    assignments_ = state.add({"method.assignments", at::zeros({std::ssize(centroids_), images},
                                                              context.on_device(at::kLong))});
    bank_is_filled_ = state.add({"method.bank_is_filled", at::zeros({}, at::kLong)});
    clustered_epoch_ = state.add({"method.clustered_epoch", at::full({}, -1, at::kLong)});
    empty_clusters_ = state.add({"method.empty_clusters", at::zeros({}, at::kLong)});
    context.setup.summary.push_back(fmt::format("memory bank: {:.1f} MB over all ranks",
                                                bank_.nbytes() / 1e6 * context.world.size()));
  }

  void prepare(int64_t step, const Preparation& preparation) override {
    if (!bank_is_filled_.item<bool>()) {
      preparation.run(
          {.batches = (context_.images.size() + context_.batch_size - 1) / context_.batch_size,
           .crops = options_.assign_crops,
           .mode = nn::Mode::train,
           .head = head_.projection,
           .use = [&](const at::Tensor& embeddings, const Step& at) {
             remember(embeddings, at, {});
           }});
      bank_is_filled_.fill_(1);
    }
    const int64_t epoch = step / context_.steps_per_epoch;
    if (clustered_epoch_.item<int64_t>() != epoch) cluster(epoch);
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor embeddings =
        head_.projection(features.pooled, step.pass);  // [images, crops, feature_dim]
    embeddings_ = embeddings.detach();
    assigned_ = embeddings_.transpose(0, 1).index_select(0, upload(options_.assign_crops));
    const at::Tensor targets = assignments_.index_select(1, upload(step.batch.used))
                                   .unsqueeze(2)
                                   .expand({-1, -1, embeddings.size(1)})
                                   .flatten(1);
    const at::Tensor sharpened = embeddings.flatten(0, 1).div(options_.temperature);
    std::vector<at::Tensor> losses;
    losses.reserve(centroids_.size());
    for (int64_t head = 0; head < std::ssize(centroids_); ++head) {
      losses.push_back(at::cross_entropy_loss(sharpened.mm(centroids_[head].t()), targets[head]));
    }
    return at::stack(losses).mean();
  }

  void finish(const Step& step, const at::Tensor& accepted) override {
    remember(assigned_, step, accepted);
  }

  Diagnostics diagnostics() const override {
    double ln_k = 0;
    for (const int64_t clusters : options_.prototypes) ln_k += std::log(clusters);
    return {.embeddings = embeddings_,
            .prototypes = centroids_.front(),
            .ln_k = ln_k / options_.prototypes.size(),
            .collapse_remedies = "more method.prototypes or a higher method.temperature",
            .metrics = {{"empty_clusters", empty_clusters_.item<double>()}}};
  }

 private:
  at::Tensor upload(std::span<const int64_t> values) const {
    return device::upload(values, context_.device);
  }

  // Each rank takes the embeddings of its share of the images from the whole batch.
  void remember(const at::Tensor& embeddings, const Step& step,
                const std::optional<at::Tensor>& accepted) {
    const at::Tensor batch =
        context_.world.all().gather(embeddings.contiguous()).transpose(0, 1).flatten(1, 2);
    std::vector<int64_t> rows;
    std::vector<int64_t> places;
    for (int64_t row = 0; row < std::ssize(step.images); ++row) {
      if (!share_.contains(step.images[row])) continue;
      rows.push_back(row);
      places.push_back(step.images[row] - share_.begin);
    }
    const at::Tensor index = upload(places);
    const at::Tensor fresh = batch.index_select(1, upload(rows));
    bank_.index_copy_(1, index,
                      accepted ? at::where(*accepted, fresh, bank_.index_select(1, index)) : fresh);
  }

  void cluster(int64_t epoch) {
    int64_t empty = 0;
    for (int64_t head = 0; head < std::ssize(centroids_); ++head) {
      const eval::KMeans kmeans{.clusters = centroids_[head].size(0),
                                .rounds = options_.kmeans_rounds};
      const Random random(context_.seed, Purpose::clustering,
                          {static_cast<uint64_t>(epoch), static_cast<uint64_t>(head)});
      const eval::Clustering result =
          kmeans(bank_[head % bank_.size(0)], context_.images.size(), random, context_.world);
      centroids_[head].copy_(result.centroids);
      assignments_[head].copy_(result.assignments);
      empty += result.empty_clusters;
    }
    empty_clusters_.fill_(empty);
    clustered_epoch_.fill_(epoch);
  }

  DeepClusterOptions options_;
  Context context_;
  const model::PrototypeHead& head_;
  dist::Share share_;
  std::vector<at::Tensor> centroids_;  // [clusters, feature_dim] for each head
  at::Tensor bank_;                    // [assigned crops, this rank's images, feature_dim]
  at::Tensor assignments_;             // [heads, all images]
  at::Tensor bank_is_filled_;          // This and the next two are on the CPU.
  at::Tensor clustered_epoch_;
  at::Tensor empty_clusters_;
  at::Tensor embeddings_;  // this step's: [images, crops, feature_dim]
  at::Tensor assigned_;    // of those: [assigned crops, images, feature_dim]
};

Builder read_deepcluster_v2(config::Section section, int crops) {
  DeepClusterOptions options;
  section.read("prototypes", options.prototypes, "The clusters of each head", config::at_least(2));
  if (options.prototypes.empty())
    section.reject("prototypes", "needs an entry for each head, such as [3000]");
  read_temperature(section, options.temperature);
  read_assign_crops(section, options.assign_crops, crops);
  section.read("kmeans_rounds", options.kmeans_rounds, "Rounds of k-means before each epoch",
               config::between(1, 1000));
  return builder<DeepCluster>(options);
}

const Registry<Entry> deepcluster_v2_entry([] {
  return Entry{"deepcluster_v2", read_deepcluster_v2};
});

}  // namespace
}  // namespace swav::methods
