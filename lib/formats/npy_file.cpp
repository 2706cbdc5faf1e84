#include "formats/npy_file.h"

#include <fmt/format.h>

#include "formats/tensors.h"

namespace swav::formats {
namespace {

constexpr uint64_t header_bytes = 128;

// The magic, the version, the length of the rest, and a padded Python literal.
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

NpyReader::NpyReader(fs::path path, int64_t rows, int64_t columns)
    : file_(std::move(path)), columns_(columns) {
  std::string start;
  file_.read(0, header_bytes, start);
  if (start != header(rows, columns) ||
      file_.size() != header_bytes + sizeof(float) * rows * columns)
    throw InputError("{} is not a {} by {} matrix", file_.path().string(), rows, columns);
}

void NpyReader::read(int64_t first, std::span<float> values) const {
  const std::span bytes(reinterpret_cast<char*>(values.data()), values.size_bytes());
  if (file_.read(header_bytes + sizeof(float) * first * columns_, bytes) < bytes.size())
    throw Error("{} was cut short while it was being read; run it again", file_.path().string());
}

}  // namespace swav::formats
