#pragma once

#include "dataset/listing.h"

// The layout of Pascal VOC: ImageSets/KIND/SPLIT.txt lists the stems of files in JPEGImages.
namespace swav::dataset {

bool is_voc_list(const fs::path& file);
fs::path voc_root(const fs::path& list);

Listing list_voc(const fs::path& list);

// The first word of a line of such a list, and what follows it.
std::pair<std::string, std::string> split_voc_line(std::string_view line);

}  // namespace swav::dataset
