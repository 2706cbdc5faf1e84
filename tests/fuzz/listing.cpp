#include "dataset/listing.h"

#include <fmt/format.h>

#include "base/hash.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {

// The index of shards, without the checksum that would turn every mutation away.
void parse(std::string_view input) {
  const dataset::Listing listing =
      dataset::parse_listing(fmt::format("{}{:016x}", input, hash(input)));
  for (int64_t image = 0; image < listing.names.size(); ++image) listing.names[image];
}

std::vector<std::string> seeds() {
  dataset::Listing listing{
      .base = "images", .shards = {{"0.tar", 9000}}, .folders = {{"cat", 7}}, .notes = {"a note"}};
  for (uint32_t image = 0; image < 40; ++image) {
    listing.names.append(fmt::format("cat/{}.jpg", image));
    listing.labels.append(image % 2 ? "cat" : "dog");
    listing.members.push_back({512 * image, 100, 0});
  }
  const std::string with_checksums = dataset::serialize(listing);
  return {with_checksums.substr(0, with_checksums.size() - 16)};
}

}  // namespace swav::fuzz
