#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "dataset/targets.h"
#include "image/volume.h"

namespace swav::dataset {

struct Listing;
struct Tiles;

namespace storage {
struct Part;
}

// What a set holds: a file of its listing, and which part of that file.
struct Item {
  int64_t entry;
  image::Window window;  // of a tile; empty for a whole image

  bool is_tile() const { return window.width > 0; }
};

using Progress = std::function<void(int64_t images)>;

struct Broken {
  int64_t image = 0;
  std::string reason;
};

// The images of a source, such as a folder, a list or tar shards, in a stable order. Copies are
// cheap, and const functions may be called from any thread.
class ImageSet {
 public:
  // Throws InputError if `source` holds no images. `saved` may name a file from save_listing(): it
  // stands in for listing the source again unless it is absent or damaged or a folder has changed.
  static ImageSet open(const fs::path& source, const fs::path& saved = {});

  // The same with labels: from class folders, a `path,label` list, or shards that have them.
  static ImageSet open_labelled(const fs::path& source, const fs::path& saved = {});

  // The same, leaving out the rows of a list that have no label yet.
  static ImageSet open_partly_labelled(const fs::path& source);

  // Without labels. `source` is where the listing came from.
  ImageSet(fs::path source, Listing listing);

  // This whole listing's images once its DICOM and NIfTI files are taken apart, as open() does.
  ImageSet with_slices() const;

  // The same images, each standing for the whole of its file; and one of those for each file.
  ImageSet without_slices() const;
  ImageSet whole_files() const;

  // Writes nothing for a list of paths or indexed shards, which are as quick to read again.
  void save_listing(const fs::path& file) const;

  const fs::path& source() const { return source_; }
  const Listing& listing() const { return *listing_; }
  int64_t size() const;

  // Relative to the folder, or as a list has it. Packing keeps the names.
  std::string name(int64_t image) const;

  // The image's own file; empty for an image in a shard.
  fs::path file(int64_t image) const;

  // The same for all tiles and slices of one file.
  int64_t file_number(int64_t image) const;

  // Its number in a volume, or -1.
  int slice(int64_t image) const;

  // Where a slice or a tile lies in its file, as `#z012` or `#x512_y256`, which ends its name.
  // Empty for a whole file.
  std::string position(int64_t image) const;

  // Nothing for a whole image.
  std::optional<image::Tile> tile(int64_t image) const;

  // Replaces `bytes` with the encoded image, or for a tile with the start of its file. Throws
  // BrokenImage if it is missing or forbidden.
  void read(int64_t image, std::string& bytes) const;

  // Calls `use` with the image's file, or its part of a shard. Throws likewise.
  void open_file(int64_t image, const std::function<void(const image::FilePart&)>& use) const;

  // Starts to fetch a remote image. That pays for as many images ahead as the second gives, which
  // is 0 for local ones.
  void prefetch(int64_t image) const;
  int64_t prefetch_distance() const { return prefetch_distance_; }
  ImageSet without_prefetching() const;

  // The same images with only the first bytes of their files, if they are too large to fetch twice.
  std::optional<ImageSet> with_starts_alone(uint64_t bytes) const;

  // These images as ImageReader is to decode them. With data.tile, a large one becomes its tiles,
  // which are all read to leave out the empty ones. Deep images in RGB get a value range from a
  // sample, if `how` has none; other sets share it by being read as this one's reading().
  ImageSet read_as(const image::Reading& how) const;
  const image::Reading& reading() const { return *reading_; }

  // The same images with those targets, and with further notes in place of any on annotations.
  ImageSet with_targets(std::shared_ptr<const Targets> targets,
                        const std::vector<std::string>& more_notes = {}) const;
  const std::shared_ptr<const Targets>& targets() const { return targets_; }

  // The image's place in the source's listing, which subsets and tiles keep.
  int64_t entry(int64_t image) const { return item(image).entry; }

  // Tells this image from any other, in any set, and changes when its file does.
  uint64_t stamp(int64_t image) const;

  // A hash of the names in order, and of any labels. Moving or packing a folder keeps it.
  uint64_t fingerprint() const;

  // What was left out and why, as sentences for the user.
  const std::vector<std::string>& notes() const { return notes_; }

  // Sorted, by value if all are integers. Empty without labels.
  const std::vector<std::string>& classes() const { return classes_; }
  int64_t label(int64_t image) const { return labels_->at(entry(image)); }

  // Its value in a table's `group` column; empty without one.
  std::string_view group(int64_t image) const;

  // What its file's header told when it was listed. Any other file counts as one slice.
  const image::Volume& volume(int64_t image) const;

  // Renumbers the labels to follow `classes`, those of the training set or of a classifier. Throws
  // an InputError that names the classes found only here. Those absent here are listed in a note.
  void match_classes(const std::vector<std::string>& classes);

  // These images in this order, with the same classes.
  ImageSet subset(std::span<const int64_t> images) const;

 private:
  friend class ImageReader;

  int64_t index(int64_t image) const { return selection_ ? selection_->at(image) : image; }
  Item item(int64_t image) const;
  void read_whole(int64_t image, std::string& bytes) const;
  storage::Part part_of(int64_t image) const;
  uint64_t file_stamp(int64_t image) const;
  void plan_fetching();
  void measure_value_range();
  void cut_into_tiles();
  ImageSet with_labels() &&;
  void label_by_folder();
  void renumber(std::vector<int32_t> labels, const std::vector<std::string>& classes);

  fs::path source_;
  std::shared_ptr<const Listing> listing_;
  std::shared_ptr<const std::vector<int64_t>> selection_;  // of the items; null for all
  std::shared_ptr<const Tiles> tiles_;
  std::shared_ptr<const image::Reading> reading_ = std::make_shared<image::Reading>();
  std::shared_ptr<const Targets> targets_;
  std::shared_ptr<const std::vector<int32_t>> labels_;  // for each entry of the listing
  std::vector<std::string> classes_;
  std::vector<std::string> notes_;
  bool shows_slices_ = true;
  int64_t prefetch_distance_ = 0;
  bool outgrows_cache_ = false;
  uint64_t most_bytes_ = UINT64_MAX;  // of a file
};

// About `share` of a labelled set: equally many images of each class, at least one, or all that a
// class has. With one seed, a smaller share is part of a larger one. A share of 1 is the whole set.
ImageSet balanced_share(const ImageSet& images, double share, uint64_t seed);

}  // namespace swav::dataset
