#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "formats/untrusted_file.h"

namespace swav::formats {

// A range of bytes.
struct Extent {
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

// Where each member of an uncompressed zip or zip64 archive lies. Throws InputError.
std::map<std::string, Extent> list_zip(const UntrustedFile& file);

}  // namespace swav::formats
