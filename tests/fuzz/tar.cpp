#include "dataset/sources/tar.h"

#include <numeric>

#include <fmt/format.h>

#include "dataset/sources/shards.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {
namespace {

// Mends each header's checksum, which would turn every mutation away.
std::string with_checksums(std::string archive) {
  for (size_t start = 0; start + dataset::tar_block <= archive.size();
       start += dataset::tar_block) {
    if (archive.compare(start + 257, 5, "ustar") != 0) continue;
    archive.replace(start + 148, 8, 8, ' ');
    const auto* header = reinterpret_cast<const uint8_t*>(&archive[start]);
    archive.replace(
        start + 148, 7,
        fmt::format("{:06o}{}", std::accumulate(header, header + dataset::tar_block, 0), '\0'));
  }
  return archive;
}

std::string entry(std::string_view name, const std::string& content, char type = '0') {
  std::string header = dataset::tar_header(name, content.size());
  header[156] = type;
  return header + content + std::string(dataset::tar_padding(content.size()), '\0');
}

}  // namespace

void parse(std::string_view input) {
  const fs::path file = as_file(with_checksums(std::string(input)), "0.tar");
  for (const dataset::Member& member : dataset::list_shard(file).members)
    require(member.offset + member.size <= input.size(), "an image lies within its shard");
}

std::vector<std::string> seeds() {
  const std::string end(2 * dataset::tar_block, '\0');
  return {entry("a.jpg", "pixels") + entry("a.cls", "7") + end,
          entry("././@LongLink", "long/name.png", 'L') + entry("short", "pixels") + end,
          entry("pax", "14 path=b.jpg\n9 size=6\n", 'x') + entry("short", "pixels") + end};
}

}  // namespace swav::fuzz
