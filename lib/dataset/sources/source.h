#pragma once

#include "dataset/listing.h"

namespace swav::dataset {

// Whether the rows of a table must have labels. With `some`, those without one are left out.
enum class Labelling { none, some, all };

// Lists whatever a user may give as IMAGES: a folder, an image, a pattern, a table, a shard or a
// list of shards. `saved` is as for ImageSet::open(). Throws InputError.
Listing list_source(const fs::path& source, const fs::path& saved, Labelling labelling);

// In Pascal VOC's layout, ImageSets/KIND/SPLIT.txt lists the stems of files in JPEGImages.
bool is_voc_list(const fs::path& file);
Listing list_voc(const fs::path& list);

// The first word of a line of such a list, and what follows it.
std::pair<std::string, std::string> split_voc_line(std::string_view line);

}  // namespace swav::dataset
