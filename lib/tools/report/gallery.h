#pragma once

#include <span>
#include <string>

#include "tools/groups.h"

// Parts of a page that show images. They throw Interrupted on a stop signal.
namespace swav::report {

// The sizes of `groups`, then the `typical` images of at most `most_groups` of them.
std::string gallery(std::span<const tools::Group> groups, const dataset::ImageSet& images,
                    size_t most_groups, size_t typical);

// A few of `shown` beside the others that are nearest by `points`: one row for each, of unit
// length.
std::string neighbours(const at::Tensor& points, std::span<const int64_t> shown,
                       const dataset::ImageSet& images);

// The page of `swav-train cluster`.
std::string gallery_page(std::span<const tools::Group> groups, const dataset::ImageSet& images);

}  // namespace swav::report
