#pragma once

#include <string>
#include <vector>

#include "dataset/image_set.h"

namespace swav::commands {

// How outputs name an image: by its file's absolute path, or by its name in a shard.
std::string path_of(const dataset::ImageSet& images, int64_t image);

// The first line of a Table with these columns.
std::string header_of(const std::vector<std::string>& columns);

// A CSV file of images: `path`, then `columns`. It appears only on commit().
class Table {
 public:
  Table(const fs::path& path, dataset::ImageSet images,
        const std::vector<std::string>& columns = {});

  void append(int64_t image, const std::vector<std::string>& cells = {}) {
    append(images_, image, cells);
  }
  void append(const dataset::ImageSet& set, int64_t image, const std::vector<std::string>& cells);
  void commit();

 private:
  AtomicFile file_;
  dataset::ImageSet images_;
  std::string unwritten_;
};

}  // namespace swav::commands
