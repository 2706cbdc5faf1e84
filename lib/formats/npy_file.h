#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

#include "base/files.h"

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

// A file that NpyFile wrote with that shape, mapped into memory. Throws InputError for any other.
at::Tensor map_npy(const fs::path& path, int64_t rows, int64_t columns);

}  // namespace swav::formats
