#include "dataset/sources/tar.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

using namespace std::string_view_literals;

struct Field {
  size_t offset;
  size_t size;
};

constexpr Field name_field{0, 100};
constexpr Field mode_field{100, 8};
constexpr Field size_field{124, 12};
constexpr Field checksum_field{148, 8};
constexpr Field type_field{156, 1};
constexpr Field magic_field{257, 8};
constexpr Field prefix_field{345, 155};
constexpr uint64_t max_extension_bytes = 1 << 20;

std::string_view text_of(std::string_view header, Field field) {
  const std::string_view text = header.substr(field.offset, field.size);
  return text.substr(0, text.find('\0'));
}

// UINT64_MAX if it is no number.
uint64_t number_in(std::string_view text, int base) {
  uint64_t value = UINT64_MAX;
  text = trim(text);
  std::from_chars(text.begin(), text.end(), value, base);
  return value;
}

uint64_t checksum_of(std::string header) {
  header.replace(checksum_field.offset, checksum_field.size, checksum_field.size, ' ');
  uint64_t sum = 0;
  for (const char byte : header) sum += static_cast<uint8_t>(byte);
  return sum;
}

// Records read "LENGTH key=value\n", where LENGTH counts the whole record.
std::string pax_path(std::string_view records) {
  while (true) {
    const uint64_t length = number_in(records, 10);
    if (length == 0 || length > records.size()) return "";
    std::string_view record = records.substr(0, length - 1);
    record.remove_prefix(record.find(' ') + 1);
    if (record.starts_with("path=")) return std::string(record.substr(5));
    records.remove_prefix(length);
  }
}

std::string name_in(std::string_view header) {
  const std::string_view prefix =
      text_of(header, magic_field) == "ustar" ? text_of(header, prefix_field) : "";
  return fmt::format("{}{}{}", prefix, prefix.empty() ? "" : "/", text_of(header, name_field));
}

std::string name_in_extension(std::string_view type, const std::string& contents) {
  return type == "x" ? pax_path(contents) : contents.substr(0, contents.find('\0'));
}

// Writers pad an archive to a whole record, usually of 20 blocks.
bool has_entry_after(const image::FilePart& archive, uint64_t end) {
  const std::string rest = archive.read(end, 32 * tar_block);
  const size_t start = rest.find_first_not_of('\0');
  return start != std::string::npos && is_tar(std::string_view(rest).substr(start));
}

}  // namespace

bool is_tar(std::string_view start) {
  return start.size() >= tar_block && number_in(text_of(start, checksum_field), 8) ==
                                          checksum_of(std::string(start.substr(0, tar_block)));
}

std::string_view compressor_of(std::string_view start, std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> signatures[] = {
      {"\x1f\x8b", "gzip"},        {"\x1f\x9d", "compress"},     {"\3757zXZ\0"sv, "xz"},
      {"]\0\0"sv, "lzma"},         {"\x28\xb5\x2f\xfd", "zstd"}, {"\x50\x2a\x4d\x18", "zstd"},
      {"\x04\x22\x4d\x18", "lz4"}, {"\x02\x21\x4c\x18", "lz4"},  {"LZIP\1", "lzip"},
      {"\x89LZO", "lzop"},         {"7z\xbc\xaf", "7-Zip"},      {"Rar!\x1a", "RAR"}};
  if (is_tar(start)) return "";
  for (const auto& [signature, compressor] : signatures) {
    if (start.starts_with(signature)) return compressor;
  }
  if (start.starts_with("BZh") && start.find("1AY&SY") == 4) return "bzip2";
  if (start.starts_with("PK\3\4") && (image::has_extension(name, " zip ") || has_shard_name(name)))
    return "zip";
  return image::has_extension(name, " br ") ? "Brotli" : "";
}

bool has_shard_name(std::string_view name) {
  return image::has_extension(name, " tar tgz tbz tbz2 txz tzst ") ||
         (image::has_extension(name, " gz z bz2 xz lzma zst zstd lz4 lz lzo br zip 7z ") &&
          image::has_extension(name.substr(0, name.rfind('.')), " tar "));
}

bool for_each_tar_entry(const image::FilePart& archive,
                        const std::function<void(const TarEntry&)>& visit) {
  const uint64_t end = archive.size;
  std::string long_name;  // from an extension, for the entry after it
  for (uint64_t offset = 0;;) {
    const std::string header = archive.read(offset, tar_block);
    if (header.size() < tar_block) throw InputError("it is cut off at byte {}", end);
    if (header.find_first_not_of('\0') == std::string::npos)
      return !has_entry_after(archive, offset);
    if (!is_tar(header)) throw InputError("byte {} does not start an entry of a tar file", offset);
    offset += tar_block;
    const uint64_t size = number_in(text_of(header, size_field), 8);
    if (size > end - offset) throw InputError("it is cut off at byte {}", end);

    const std::string_view type = text_of(header, type_field);
    if ((type == "L" || type == "x") && size <= max_extension_bytes) {
      long_name = name_in_extension(type, archive.read(offset, size));
    } else {
      const bool is_link = type == "1" || type == "2";
      if (type.empty() || type == "0" || is_link) {
        visit({long_name.empty() ? name_in(header) : long_name, offset, size, is_link});
      }
      long_name.clear();
    }
    offset += size + tar_padding(size);
  }
}

std::string tar_header(std::string_view name, uint64_t size) {
  std::string header(tar_block, '\0');
  const auto set = [&](Field field, std::string_view text) {
    text.copy(&header[field.offset], field.size);
  };
  set(name_field, name);
  set(mode_field, "0000644");
  set(size_field, fmt::format("{:011o}", size));
  set(type_field, "0");
  set(magic_field, "ustar\00000"sv);
  set(checksum_field, fmt::format("{:06o}{} ", checksum_of(header), '\0'));
  return header;
}

}  // namespace swav::dataset
