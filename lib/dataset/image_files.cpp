// Where the bytes of a set's images are, and how they are fetched.

#include <algorithm>

#include "base/hash.h"
#include "base/url.h"
#include "dataset/sources/storage.h"
#include "dataset/volumes.h"
#include "storage/disk_cache.h"
#include "storage/input_file.h"

namespace swav::dataset {
namespace {

constexpr double cache_for_shards = 0.8;    // of its limit
constexpr double cache_for_prefetch = 0.1;  // likewise, for each rank
constexpr double most_prefetched = 512;     // images

}  // namespace

// Shards that fit in the cache are fetched once, in large blocks. Otherwise a shuffle would evict
// each block before its other images were used, so every image is fetched on its own.
void ImageSet::plan_fetching() {
  std::vector<fs::path> remote;
  const bool has_remote_base = is_url(listing_->base.native());
  const auto add = [&](const std::string& name) {
    if (is_url(name) || (has_remote_base && !name.starts_with('/')))
      remote.push_back(path_in(listing_->base, name));
  };
  for (const Stamp& shard : listing_->shards) add(shard.name);
  const bool is_local_folder = !listing_->folders.empty() && !has_remote_base;
  if (listing_->members.empty() && !is_local_folder)
    listing_->names.for_each([&](int64_t /*entry*/, const std::string& name) { add(name); });
  if (remote.empty()) return;
  storage::expect(remote);
  double bytes = 1;
  for (const fs::path& file : remote)
    bytes += storage::is_file(file) ? storage::status_of(file).size : 0;
  const auto limit = static_cast<double>(DiskCache::of_data().limit());
  outgrows_cache_ = bytes > cache_for_shards * limit;
  prefetch_distance_ = static_cast<int64_t>(
      std::clamp(cache_for_prefetch * limit * size() / bytes, 1.0, most_prefetched));
}

ImageSet ImageSet::without_prefetching() const {
  ImageSet same = *this;
  same.prefetch_distance_ = 0;
  return same;
}

std::optional<ImageSet> ImageSet::with_starts_alone(uint64_t bytes) const {
  if (!outgrows_cache_) return std::nullopt;
  ImageSet same = *this;
  same.most_bytes_ = bytes;
  return same;
}

fs::path ImageSet::file(int64_t image) const {
  return listing_->members.empty() ? path_in(listing_->base, listing_->names[entry(image)])
                                   : fs::path();
}

storage::Part ImageSet::part_of(int64_t image) const {
  if (listing_->members.empty()) return {file(image), 0, most_bytes_, outgrows_cache_};
  const Member& member = listing_->members.at(entry(image));
  return {path_in(listing_->base, listing_->shards[member.shard].name), member.offset,
          std::min<uint64_t>(member.size, most_bytes_), outgrows_cache_};
}

// A tile or a slice needs only a part of its file, or none of it.
void ImageSet::prefetch(int64_t image) const {
  if (prefetch_distance_ > 0 && position(image).empty()) storage::prefetch(part_of(image));
}

void ImageSet::open_file(int64_t image,
                         const std::function<void(const image::FilePart&)>& use) const try {
  use(storage::open(part_of(image)));
} catch (const UnreadableFile& error) {
  throw image::BrokenImage("{}", error.cause());
}

void ImageSet::read_whole(int64_t image, std::string& bytes) const {
  const auto read_file = [&] {
    open_file(image, [&](const image::FilePart& part) {
      if (part.size > image::max_image_bytes)
        throw image::BrokenImage("the file is over the limit of 2 GiB; for a TIFF, set data.tile");
      bytes = part.read(0, part.size, std::move(bytes));
    });
    return std::move(bytes);
  };
  bytes = slice(image) < 0 ? read_file() : read_slice(file_stamp(image), slice(image), read_file);
}

void ImageSet::read(int64_t image, std::string& bytes) const {
  if (item(image).is_tile()) {
    open_file(image, [&](const image::FilePart& part) { bytes = part.read(0, 4096); });
  } else {
    read_whole(image, bytes);
  }
}

uint64_t ImageSet::file_stamp(int64_t image) const {
  if (listing_->members.empty()) {
    // Joining with fs::path would take as long as the stat itself.
    const std::string own = listing_->names[entry(image)];
    const bool is_whole = own.starts_with('/') || is_url(own) || listing_->base.empty();
    const std::string& base = listing_->base.native();
    return storage::version_of(is_whole ? own : base + (base.ends_with('/') ? "" : "/") + own);
  }
  const storage::Part part = part_of(image);
  return storage::version_of(part.file) + part.offset;
}

uint64_t ImageSet::stamp(int64_t image) const {
  const std::string own = position(image);
  return file_stamp(image) + (own.empty() ? 0 : hash(own));
}

}  // namespace swav::dataset
