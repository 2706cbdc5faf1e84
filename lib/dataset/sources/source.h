#pragma once

#include "dataset/listing.h"

namespace swav::dataset {

// Whether the rows of a table must have labels. With `some`, those without one are left out.
enum class Labelling { none, some, all };

// Lists whatever a user may give as IMAGES: a folder, an image, a pattern, a table, a shard or a
// list of shards. `saved` is as for ImageSet::open(). Throws InputError.
Listing list_source(const fs::path& source, const fs::path& saved, Labelling labelling);

}  // namespace swav::dataset
