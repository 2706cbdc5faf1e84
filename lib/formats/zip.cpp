#include "formats/zip.h"

#include <algorithm>

#include "formats/tensors.h"

// LibTorch's reader inflates a record of any size as it opens a file, and its exported copy of
// miniz clashes with any other. Field positions are those of PKWARE's APPNOTE.TXT, section 4.3.
namespace swav::formats {
namespace {

constexpr uint64_t end_record_bytes = 22;
constexpr uint64_t max_comment_bytes = 0xffff;
constexpr uint64_t locator_bytes = 20;
constexpr uint64_t directory_entry_bytes = 46;
constexpr uint64_t local_header_bytes = 30;
constexpr uint64_t see_zip64 = 0xffff'ffff;

std::string_view slice(std::string_view record, size_t offset, size_t count) {
  if (offset + count > record.size()) throw InputError("its zip directory is cut short");
  return record.substr(offset, count);
}

uint64_t number(std::string_view record, size_t offset, size_t count) {
  return little_endian(slice(record, offset, count));
}

void require_signature(std::string_view record, std::string_view signature) {
  if (!record.starts_with(signature)) throw InputError("its zip structure is damaged");
}

Extent find_directory(const UntrustedFile& file) {
  const uint64_t count =
      std::min(file.size(), locator_bytes + end_record_bytes + max_comment_bytes);
  const std::string tail = file.read(file.size() - count, count);
  const size_t end = tail.rfind("PK\5\6");
  if (end == std::string::npos) throw InputError("it is cut short: its zip directory is missing");
  if (end < locator_bytes || slice(tail, end - locator_bytes, 4) != "PK\6\7")
    return {number(tail, end + 16, 4), number(tail, end + 12, 4)};

  const std::string record = file.read(number(tail, end - locator_bytes + 8, 8), 56);
  require_signature(record, "PK\6\6");
  return {number(record, 48, 8), number(record, 40, 8)};
}

std::string_view zip64_field(std::string_view extras) {
  while (number(extras, 0, 2) != 1)
    extras.remove_prefix(slice(extras, 0, 4 + number(extras, 2, 2)).size());
  return slice(extras, 4, number(extras, 2, 2));
}

Extent locate(const UntrustedFile& file, std::string_view entry, std::string_view extras) {
  uint64_t unpacked = number(entry, 24, 4);
  uint64_t packed = number(entry, 20, 4);
  uint64_t start = number(entry, 42, 4);
  size_t widened = 0;
  for (uint64_t* value : {&unpacked, &packed, &start}) {
    if (*value == see_zip64) *value = number(zip64_field(extras), 8 * widened++, 8);
  }
  if (number(entry, 10, 2) != 0 || packed != unpacked)
    throw InputError(
        "it is a compressed archive, which torch.save(model.state_dict()) never writes");

  const std::string local = file.read(start, local_header_bytes);
  require_signature(local, "PK\3\4");
  const Extent data{start + local_header_bytes + number(local, 26, 2) + number(local, 28, 2),
                    packed};
  file.require(data.offset, data.bytes);
  return data;
}

}  // namespace

std::map<std::string, Extent> list_zip(const UntrustedFile& file) {
  const Extent place = find_directory(file);
  if (place.bytes > max_header_bytes)
    throw InputError("its zip directory is larger than the limit of {} bytes", max_header_bytes);
  const std::string directory = file.read(place.offset, place.bytes);

  std::map<std::string, Extent> members;
  for (std::string_view rest = directory; !rest.empty();) {
    require_signature(rest, "PK\1\2");
    const auto name = slice(rest, directory_entry_bytes, number(rest, 28, 2));
    const auto extras = slice(rest, directory_entry_bytes + name.size(), number(rest, 30, 2));
    members.emplace(name, locate(file, rest, extras));
    const size_t length = directory_entry_bytes + name.size() + extras.size() + number(rest, 32, 2);
    rest.remove_prefix(slice(rest, 0, length).size());
  }
  return members;
}

}  // namespace swav::formats
