#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "image/volume.h"

namespace swav::dataset {

inline constexpr size_t max_path_bytes = 4096;
inline constexpr size_t max_label_bytes = 4096;

// `part` is a text or a character.
bool contains(std::string_view text, const auto& part) {
  return text.find(part) != std::string_view::npos;
}
inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Millions of paths in little memory. Each is stored as how much it shares with the one before and
// the rest, in blocks that start afresh so that any can be found quickly.
class NameList {
 public:
  int64_t size() const { return size_; }
  std::string operator[](int64_t index) const;
  void append(std::string_view name);

  // In order, which is many times faster than asking for each.
  void for_each(const std::function<void(int64_t index, const std::string& name)>& use) const;

  // Of the names in order.
  uint64_t hash() const { return hash_; }

  // Appends every name to `out`, and reads them back from the front of `in`.
  void save(std::string& out) const;
  static NameList load(std::string_view& in);

 private:
  static constexpr int64_t block_size = 32;

  std::deque<std::string> blocks_;
  std::string last_;
  int64_t size_ = 0;
  uint64_t hash_ = 0;
};

// How a folder or a shard was when it was listed.
struct Stamp {
  std::string name;  // relative to the listing's base
  uint64_t value;    // a folder's version, or a file's size

  static Stamp of(const fs::path& base, std::string name);
  bool holds(const fs::path& base) const { return of(base, name).value == value; }
};

// Where an image's bytes lie in a shard.
struct Member {
  uint64_t offset;
  uint32_t size;
  uint32_t shard;
};

// Each image's class, numbered in order of first appearance.
class Labels {
 public:
  void append(const std::string& name);

  const std::vector<std::string>& classes() const { return classes_; }
  const std::vector<int32_t>& numbers() const { return numbers_; }

 private:
  std::vector<std::string> classes_;
  std::vector<int32_t> numbers_;
  std::unordered_map<std::string, int32_t> known_;
};

// Names for a message, which shows the first few and counts the rest.
class NameSample {
 public:
  void add(std::string_view name);
  int64_t count() const { return count_; }
  std::string counted(std::string_view noun) const { return count_of(count_, noun); }
  std::string text() const;  // a.heic, b.heic, c.heic and 12 more

  // Adds a note if there are any names. They fill the last field of `format`.
  template <typename... Args>
  void note(std::vector<std::string>& notes, fmt::format_string<const Args&..., std::string> format,
            const Args&... args) const {
    if (count_ > 0) notes.push_back(fmt::format(format, args..., text()));
  }

 private:
  int64_t count_ = 0;
  std::string first_;
};

// Where an entry is from, in a listing with DICOM or NIfTI files.
struct Origin {
  int64_t listed;  // its place among the files or rows, before volumes were sliced
  int64_t file;    // the first entry of its file
  int32_t slice;   // or -1 for a whole image
};

// A name such as `scan.nii#z012` as its file and its slice, which is -1 if it names none.
std::pair<std::string_view, int> split_slice(std::string_view name);

// What a source holds.
struct Listing {
  fs::path base;  // of relative names and of stamps
  NameList names;
  Labels labels;                // one for each name, or none
  Labels groups;                // likewise, from a table's `group` column; they are never saved
  std::vector<Member> members;  // one for each name, or none
  std::vector<Stamp> shards;
  std::vector<Stamp> folders;  // every folder that was read
  std::vector<std::string> notes;
  // On masks and text files, which are not left out if they give the targets. Never saved.
  std::vector<std::string> annotation_notes;
  // The table that the names are from, and its rows that gave none. Neither is ever saved.
  fs::path table;
  std::vector<int64_t> skipped_rows;
  // Of a table of labels, and not saved either: the names of the rows whose label is `?`; and each
  // name as it is written, if the images had to be searched for.
  std::vector<std::string> undecided;
  NameList written;
  std::vector<Origin> origins;  // one for each name, or none; such a listing is never saved
  std::unordered_map<int64_t, image::Volume> volumes;  // by Origin::listed
  bool names_slices = false;                           // Rows of a table name single ones.
  bool is_index = false;  // read from an index of shards, so not worth saving
};

// A versioned, checksummed file: the index of shards, and a run's memory of its folder.
std::string serialize(const Listing& listing);

// Throws an InputError that gives only the reason.
Listing parse_listing(std::string_view bytes);

}  // namespace swav::dataset
