#include "formats/npy_file.h"

#include <fmt/format.h>

#include "formats/tensors.h"

namespace swav::formats {
namespace {

// Always 128 bytes: the magic, the version, the length of the rest, and a padded Python literal.
std::string header(int64_t rows, int64_t columns) {
  const std::string literal =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + fmt::format("{:<117}\n", literal);
}

}  // namespace

NpyFile::NpyFile(fs::path path, int64_t columns) : file_(std::move(path)), columns_(columns) {
  file_.write(header(0, columns));
}

void NpyFile::append(const at::Tensor& rows) {
  file_.write(bytes_of(rows));
  rows_ += rows.size(0);
}

void NpyFile::commit() {
  file_.rewind();
  file_.write(header(rows_, columns_));
  file_.commit();
}

}  // namespace swav::formats
