#include "dataset/pack.h"

#include <optional>

#include "dataset/shards.h"
#include "dataset/tar.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr std::string_view shard_prefix = "shard-";
constexpr size_t write_size = 1 << 20;

void prepare(const fs::path& folder) {
  make_folder(folder);
  if (fs::exists(folder / unfinished_name)) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (entry.path().filename().native().starts_with(shard_prefix)) fs::remove(entry);
    }
  } else if (!fs::is_empty(folder)) {
    throw InputError("{} is not empty; pack into a new folder", folder.string());
  }
  write_atomically(folder / unfinished_name, "Run the same `swav-train pack` command again.\n");
}

class ShardWriter {
 public:
  explicit ShardWriter(const fs::path& path) : file_(path) {}

  uint64_t size() const { return size_; }

  // Returns where the content starts.
  uint64_t add(std::string_view name, std::string_view content) {
    write(tar_header(name, content.size()));
    const uint64_t offset = size_;
    write(content);
    write(std::string(tar_padding(content.size()), '\0'));
    return offset;
  }

  void commit() {
    write(std::string(2 * tar_block, '\0'));
    file_.write(pending_);
    file_.commit();
  }

 private:
  void write(std::string_view bytes) {
    size_ += bytes.size();
    pending_ += bytes;
    if (pending_.size() < write_size) return;
    file_.write(pending_);
    pending_.clear();
  }

  AtomicFile file_;
  std::string pending_;
  uint64_t size_ = 0;
};

// Entries are numbered because WebDataset cannot take names with dots in them. The index has the
// real names.
void add_image(const ImageSet& images, int64_t image, ShardWriter& shard, Listing& index,
               Packed& packed) {
  std::string bytes;
  try {
    images.read(image, bytes);
  } catch (const image::BrokenImage& error) {
    packed.unreadable.push_back({image, error.what()});
    bytes.clear();
  }
  const image::Format* format = image::format_of_content(bytes);
  const std::string entry =
      fmt::format("{:09}.{}", image, format ? format->usual_extension() : "bin");
  index.names.append(images.name(image));
  index.members.push_back({shard.add(entry, bytes), static_cast<uint32_t>(bytes.size()),
                           static_cast<uint32_t>(index.shards.size())});
  if (!images.classes().empty()) {
    shard.add(fmt::format("{:09}.cls", image), std::to_string(images.label(image)));
    index.labels.append(images.classes()[images.label(image)]);
  }
}

}  // namespace

Packed pack(const ImageSet& images, const fs::path& folder, int64_t shard_bytes,
            const std::function<void(int64_t)>& progress) {
  prepare(folder);
  Packed packed;
  Listing index;
  for (int64_t image = 0; image < images.size(); ++packed.shards) {
    const std::string name = fmt::format("{}{:06}.tar", shard_prefix, packed.shards);
    ShardWriter shard(folder / name);
    do {
      add_image(images, image++, shard, index, packed);
      if (progress) progress(image);
    } while (image < images.size() && std::cmp_less(shard.size(), shard_bytes));
    shard.commit();
    index.shards.push_back({name, shard.size()});
    packed.bytes += static_cast<int64_t>(shard.size());
  }
  write_atomically(folder / shard_index_name, serialize(index));
  fs::remove(folder / unfinished_name);
  return packed;
}

}  // namespace swav::dataset
