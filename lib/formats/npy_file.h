#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

#include "storage/input_file.h"

namespace swav::formats {

// A float32 matrix in NumPy's format 1.0, written a few rows at a time. The header is filled in
// last, since broken images make the rows unknown before. The file appears only on commit().
class NpyFile {
 public:
  NpyFile(fs::path path, int64_t columns);

  // `rows` is row-major and on the CPU.
  void append(const at::Tensor& rows);
  void commit();

 private:
  AtomicFile file_;
  int64_t columns_;
  int64_t rows_ = 0;
};

// A file that NpyFile wrote. It is not mapped, so that what has been read takes no memory.
class NpyReader {
 public:
  // Throws InputError unless it has that shape.
  NpyReader(fs::path path, int64_t rows, int64_t columns);

  // Fills `values` with whole rows, from `first` on.
  void read(int64_t first, std::span<float> values) const;

 private:
  InputFile file_;
  int64_t columns_;
};

}  // namespace swav::formats
