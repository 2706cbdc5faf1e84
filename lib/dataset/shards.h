#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dataset/listing.h"

namespace swav::dataset {

inline constexpr std::string_view shard_index_name = "shards.index";

// Lies in a folder while it is being packed, so that half a set is never taken for a whole one.
inline constexpr std::string_view unfinished_name = "packing-unfinished";

// The tar files directly in `folder`, by name.
std::vector<std::string> tar_files_in(const fs::path& folder);

// Reads the index that `pack` wrote, and checks the shards against it.
Listing read_shard_index(const fs::path& folder);

// Lists shards that have no index by reading their headers. A `.cls` entry labels the images that
// share its name up to the first dot, as in WebDataset.
Listing list_shards(const fs::path& folder, const std::vector<std::string>& files);

}  // namespace swav::dataset
