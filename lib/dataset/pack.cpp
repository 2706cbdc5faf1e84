#include "dataset/pack.h"

#include <regex>

#include "dataset/annotations/boxes/box_formats.h"
#include "dataset/sources/shards.h"
#include "dataset/sources/tar.h"
#include "dataset/tables/columns.h"
#include "dataset/tables/csv.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr size_t write_size = 1 << 20;

void prepare(const fs::path& folder) {
  make_folder(folder);
  if (fs::exists(folder / unfinished_name)) {
    const std::regex own_name(
        R"(shard-\d{6,}\.tar(\.\d+\.partial)?|shards\.(index|targets\.csv|boxes\.json))");
    if (fs::exists(folder / packed_masks_name)) {
      write_atomically(folder / packed_masks_name / unfinished_name, "");
      prepare(folder / packed_masks_name);
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (std::regex_match(entry.path().filename().native(), own_name)) fs::remove(entry);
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
void add_image(const ImageSet& images, int64_t image, const std::string& name, ShardWriter& shard,
               Listing& index, Packed& packed) {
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
  index.names.append(name);
  index.members.push_back({shard.add(entry, bytes), static_cast<uint32_t>(bytes.size()),
                           static_cast<uint32_t>(index.shards.size())});
  if (!images.classes().empty()) {
    shard.add(fmt::format("{:09}.cls", image), std::to_string(images.label(image)));
    index.labels.append(images.classes()[images.label(image)]);
  }
}

// Leaves the folder marked as unfinished.
Packed write_shards(const ImageSet& images, const std::function<std::string(int64_t)>& name_of,
                    const fs::path& folder, int64_t shard_bytes, const Progress& progress) {
  prepare(folder);
  Packed packed;
  Listing index;
  for (int64_t image = 0; image < images.size(); ++packed.shards) {
    const std::string name = fmt::format("shard-{:06}.tar", packed.shards);
    ShardWriter shard(folder / name);
    do {
      add_image(images, image, name_of(image), shard, index, packed);
      ++image;
      if (progress) progress(image);
    } while (image < images.size() && std::cmp_less(shard.size(), shard_bytes));
    shard.commit();
    index.shards.push_back({name, shard.size()});
    packed.bytes += static_cast<int64_t>(shard.size());
  }
  write_atomically(folder / shard_index_name, serialize(index));
  return packed;
}

// The rows stand for the images in order, so their paths only have to look like paths.
std::string table_text(const ImageSet& images) {
  Columns columns(images);
  bool has_groups = false;
  for (int64_t image = 0; image < images.size() && !has_groups; ++image)
    has_groups = !images.group(image).empty();
  if (images.listing().table.empty() || (columns.titles.empty() && !has_groups)) return {};
  if (columns.titles.empty()) columns.titles = {"label"};
  std::string text = "path";
  for (const std::string& title : columns.titles) text += ';' + csv_field(title);
  if (has_groups) text += ";group";
  for (int64_t image = 0; image < images.size(); ++image) {
    std::vector<std::string>& cells = columns.rows[images.entry(image)];
    cells.resize(columns.titles.size());
    if (has_groups) cells.emplace_back(images.group(image));
    text += fmt::format("\n{:09}.png", image);
    for (const std::string& cell : cells) text += ';' + csv_field(cell);
  }
  return text + '\n';
}

std::string boxes_text(const ImageSet& boxed) {
  Annotations all{.categories = Boxes::of(boxed).categories};
  for (int64_t image = 0; image < boxed.size(); ++image) {
    Annotation& own = all.images.emplace_back(Boxes::of(boxed).annotations->at(boxed.entry(image)));
    own.file = boxed.name(image);
    if (own.id.empty()) own.id = std::to_string(image + 1);
  }
  return coco_text(all);
}

// A mask keeps its file's name, in its image's folder.
void pack_masks(const ImageSet& images, const MaskFiles& masks, const fs::path& folder,
                int64_t shard_bytes) {
  std::vector<int64_t> files;
  std::vector<std::string> names;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (masks.of_image[image] < 0) continue;
    files.push_back(masks.of_image[image]);
    names.push_back(fs::path(images.name(image)).parent_path().relative_path() /
                    fs::path(masks.files.name(files.back())).filename());
  }
  write_shards(masks.files.subset(files), [&](int64_t i) { return names[i]; }, folder, shard_bytes,
               {});
  fs::remove(folder / unfinished_name);
}

}  // namespace

Packed pack(const ImageSet& images, const fs::path& folder, int64_t shard_bytes,
            const Progress& progress, const PackedTargets& targets) {
  const std::string table = table_text(images);
  const Packed packed = write_shards(
      images, [&](int64_t image) { return images.name(image); }, folder, shard_bytes, progress);
  if (!table.empty()) write_atomically(folder / packed_table_name, table);
  if (targets.boxes) write_atomically(folder / packed_boxes_name, boxes_text(*targets.boxes));
  if (targets.masks) pack_masks(images, *targets.masks, folder / packed_masks_name, shard_bytes);
  fs::remove(folder / unfinished_name);
  return packed;
}

}  // namespace swav::dataset
