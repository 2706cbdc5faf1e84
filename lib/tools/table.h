#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tools/groups.h"

namespace swav::tools {

// Each image's likeliest class, and its share of the softmax. On the CPU.
struct Prediction {
  at::Tensor classes;        // int64 [images]
  at::Tensor probabilities;  // float32 [images]
};

// A CSV file with a row for each image: `path`, and perhaps two columns more. It appears only on
// commit().
class Table {
 public:
  enum class Columns {
    none,
    clusters,  // `cluster` and `score`
    classes,   // `class` and `probability`
  };

  Table(const fs::path& path, dataset::ImageSet images, Columns columns);

  // One for each kind of columns.
  void append(std::span<const int64_t> images);
  void append(std::span<const int64_t> images, const Assignment& assignment);
  void append(std::span<const int64_t> images, const Prediction& prediction,
              const std::vector<std::string>& classes);

  void commit() { file_.commit(); }

 private:
  void write(std::span<const int64_t> images, const std::function<std::string(size_t row)>& rest);

  AtomicFile file_;
  dataset::ImageSet images_;
};

}  // namespace swav::tools
