#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "eval/extractor.h"
#include "outputs/gallery.h"
#include "outputs/outputs.h"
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

// Features as directions from their mean. Those of a ReLU all point much the same way otherwise.
at::Tensor directions(const at::Tensor& features);

// Spherical k-means on `points` of unit length, by this process alone: the best of several starts,
// with the clusters numbered from the largest. Throws InputError for more clusters than points.
Assignment cluster(const at::Tensor& points, int64_t clusters, uint64_t seed);

// The clusters that have any of `images`, the largest first.
std::vector<Group> list_groups(const Assignment& assignment, std::span<const int64_t> images);

// Throws InputError unless write_links() can link to `images` from `folder`.
void check_linkable(const dataset::ImageSet& images, const fs::path& folder);

// The links in `folder`/groups/N, by their paths from `folder`.
std::vector<std::string> existing_links(const fs::path& folder);

// Replaces those with a link to each image, the most typical first.
void write_links(std::span<const Group> groups, const dataset::ImageSet& images,
                 const fs::path& folder, Outputs& outputs);

}  // namespace swav::commands
