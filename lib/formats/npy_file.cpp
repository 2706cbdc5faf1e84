#include "formats/npy_file.h"

#include <ATen/ops/from_file.h>
#include <fmt/format.h>

#include "base/input_file.h"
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

at::Tensor map_npy(const fs::path& path, int64_t rows, int64_t columns) {
  const InputFile file(path);
  const std::string expected = header(rows, columns);
  std::string start;
  file.read(0, expected.size(), start);
  const int64_t skipped = std::ssize(expected) / 4;
  if (start != expected || file.size() != 4 * static_cast<uint64_t>(skipped + rows * columns))
    throw InputError("{} is not a {} by {} matrix", path.string(), rows, columns);
  return at::from_file(path.native(), /*shared=*/false, skipped + rows * columns, at::kFloat)
      .slice(0, skipped)
      .view({rows, columns});
}

}  // namespace swav::formats
