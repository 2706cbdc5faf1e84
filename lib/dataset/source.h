#pragma once

#include "dataset/listing.h"

namespace swav::dataset {

// Lists whatever a user may give as IMAGES: a folder, an image, a pattern, a table, a shard or a
// list of shards. `saved` is as for ImageSet::open(). Throws InputError.
Listing list_source(const fs::path& source, const fs::path& saved, bool with_labels);

}  // namespace swav::dataset
