#pragma once

#include <span>
#include <vector>

#include "eval/extractor.h"

// Features that outlive a command. The user's cache has a folder for each backbone and view, and in
// it an index for each matrix of features: where it is, and the stamp of each row's image.
namespace swav::commands {

std::vector<int64_t> stamps_of(const dataset::ImageSet& images);

// Notes a matrix that lies outside the cache. A cache that cannot be written is no error.
void remember_features(const eval::Extractor& extractor, const dataset::ImageSet& set,
                       const fs::path& matrix, std::span<const int64_t> stamps);

// The features of a set's readable images, on rank 0, in files that are mapped into memory.
class StoredFeatures {
 public:
  // Embeds only the images that the cache lacks, or that have changed. All ranks call it. Throws
  // InputError if no image is readable.
  StoredFeatures(const eval::Extractor& extractor, const dataset::ImageSet& set);

  // Its rows show these images, in the set's order.
  const std::vector<int64_t>& images() const { return images_; }
  int64_t size() const { return std::ssize(images_); }

  // Up to `count` rows from `first`, or any rows: [rows, features] on the CPU, only to be read.
  at::Tensor slice(int64_t first, int64_t count) const;
  at::Tensor take(std::span<const int64_t> rows) const;

 private:
  at::Tensor gather(std::span<float* const> rows) const;

  int64_t width_;
  std::vector<at::Tensor> matrices_;
  std::vector<int64_t> images_;
  std::vector<float*> rows_;
};

}  // namespace swav::commands
