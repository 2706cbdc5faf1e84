#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dataset/listing.h"

namespace swav::dataset {

inline constexpr std::string_view shard_index_name = "shards.index";

// Beside the index: a table's columns, a COCO file, and a folder of shards.
inline constexpr std::string_view packed_table_name = "shards.targets.csv";
inline constexpr std::string_view packed_boxes_name = "shards.boxes.json";
inline constexpr std::string_view packed_masks_name = "shards.masks";

inline bool is_part_of_pack(std::string_view name) {
  return name == shard_index_name || name == packed_table_name || name == packed_boxes_name ||
         name == packed_masks_name;
}

// Lies in a folder while it is being packed, so that half a set is never taken for a whole one.
inline constexpr std::string_view unfinished_name = "packing-unfinished";

// Whether `pack` wrote this folder. Throws InputError if it did not finish.
bool is_packed(const fs::path& folder);

// Reads the index that `pack` wrote, and checks the shards against it.
Listing read_shard_index(const fs::path& folder);

// Lists a tar file by reading its headers. A `.cls` entry labels the images that have its name with
// other extensions, as in WebDataset.
Listing list_shard(const fs::path& file);

// The same for several, except that a shard in the index beside it gets its names and classes
// there.
Listing list_shards(const fs::path& base, const std::vector<std::string>& files);

}  // namespace swav::dataset
