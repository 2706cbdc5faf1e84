#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "image/raster.h"

namespace swav::dataset {

inline constexpr uint64_t tar_block = 512;

constexpr uint64_t tar_padding(uint64_t size) { return (tar_block - size % tar_block) % tar_block; }

struct TarEntry {
  std::string name;
  uint64_t offset;  // of the content
  uint64_t size;
  bool is_link;  // hard or symbolic, and so without content
};

bool is_tar(std::string_view start);

// "gzip", "xz" and so on, or empty. Many formats are zip inside, so that takes a fitting name too.
std::string_view compressor_of(std::string_view start, std::string_view name);

// Ends in .tar, .tar.gz, .tgz or the like.
bool has_shard_name(std::string_view name);

// Visits the files and links of a ustar, GNU or pax archive, reading only headers. Returns false if
// more follows its end, as in archives that were joined by `cat`. Throws an InputError that gives
// only the reason.
bool for_each_tar_entry(const image::FilePart& archive,
                        const std::function<void(const TarEntry&)>& visit);

// The ustar block before a file. It has no time or owner, so packing is repeatable.
std::string tar_header(std::string_view name, uint64_t size);

}  // namespace swav::dataset
