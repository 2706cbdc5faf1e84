#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "eval/extractor.h"
#include "eval/points.h"
#include "outputs/gallery.h"
#include "outputs/table.h"

namespace swav::commands {

// Each image's best cluster, and the cosine of the angle to its centre. On the CPU.
struct Assignment {
  at::Tensor clusters;  // int64 [images]
  at::Tensor scores;    // float32 [images]

  static std::vector<std::string> columns() { return {"cluster", "score"}; }
  void write(Table& table, std::span<const int64_t> images) const;
};

// The nearest of a head's prototypes to backbone features. Only for a model that has some.
Assignment assign(const eval::Extractor& extractor, const at::Tensor& features);

using html::Group;

// Spherical k-means on `points` of unit length, by this process alone: the best of several
// restarts, with the clusters numbered from the largest. Of more points than are kept in memory, a
// sample places the centres. Throws InputError for more clusters than points.
Assignment cluster(const eval::Points& points, int64_t clusters, uint64_t seed,
                   at::Device device = at::kCPU);

// The clusters that have any of `images`, the largest first.
std::vector<Group> list_groups(const Assignment& assignment, std::span<const int64_t> images);

struct ClusterRequest {
  fs::path images;
  fs::path folder;
  int clusters = 0;
  int seed = 0;
  bool links = false;
};

// Writes clusters.csv, gallery.html and any links into the folder. All ranks call it.
void cluster_images(const ClusterRequest& request, const eval::Extractor& extractor);

}  // namespace swav::commands
