#include "formats/untrusted_file.h"

#include <bit>

namespace swav::formats {

static_assert(std::endian::native == std::endian::little,
              "tensors are stored as they lie in memory");

void UntrustedFile::require(uint64_t offset, uint64_t count) const {
  if (offset > size() || count > size() - offset)
    throw InputError("it is cut short, at {} bytes", size());
}

void UntrustedFile::read(uint64_t offset, std::span<char> into) const {
  require(offset, into.size());
  if (file_.read(offset, into) < into.size()) throw InputError("it shrank while it was being read");
}

std::string UntrustedFile::read(uint64_t offset, uint64_t count) const {
  require(offset, count);
  std::string bytes(count, '\0');
  read(offset, bytes);
  return bytes;
}

uint64_t little_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    number |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return number;
}

}  // namespace swav::formats
