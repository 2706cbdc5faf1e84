#include "formats/safetensors.h"

#include <algorithm>
#include <limits>
#include <set>
#include <stdexcept>

#include <ATen/ops/empty.h>
#include <nlohmann/json.hpp>

#include "base/hash.h"

namespace swav::formats {
namespace {

using Json = nlohmann::json;

constexpr std::string_view metadata_key = "__metadata__";
constexpr uint64_t length_bytes = 8;

std::string_view dtype_of(at::ScalarType type) {
  const auto* found = std::ranges::find(element_types, type, &ElementType::type);
  if (found == element_types.end())
    throw std::logic_error(fmt::format("cannot save tensors of type {}", at::toString(type)));
  return found->dtype;
}

std::vector<int64_t> sizes_at(const Json& entry, const char* key, std::string_view name) {
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= std::numeric_limits<int64_t>::max();
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, is_size))
    throw InputError("the {} of {} must be a list of sizes", key, name);
  return list->get<std::vector<int64_t>>();
}

Header::Entry parse_entry(const Json& entry, std::string_view name) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) throw InputError("{} has no dtype", name);
  const auto& word = dtype->get_ref<const std::string&>();
  const auto* element = std::ranges::find(element_types, word, &ElementType::dtype);
  if (element == element_types.end())
    throw InputError("{} has the unsupported dtype {}", name, word);

  std::vector<int64_t> shape = sizes_at(entry, "shape", name);
  const uint64_t bytes = size_in_bytes(element->type, shape, name);
  const std::vector<int64_t> range = sizes_at(entry, "data_offsets", name);
  if (range.size() != 2 || range[1] - range[0] != static_cast<int64_t>(bytes))
    throw InputError("the data_offsets of {} do not fit its shape {}", name, format_shape(shape));
  return {element->type, std::move(shape), static_cast<uint64_t>(range[0]), bytes};
}

// Takes each member as the JSON parser completes it, which shows duplicate keys, and stops at the
// limits before anything large is built.
struct HeaderBuilder {
  Header& header;
  std::set<std::string> names, fields;
  std::string name;

  bool operator()(int depth, Json::parse_event_t event, const Json& value) {
    using Event = Json::parse_event_t;
    if (event == Event::key) {
      add_key(depth, value.get_ref<const std::string&>());
    } else if (depth == 1 && event == Event::object_end) {
      add_member(value);
      return false;
    } else if (depth == 1 && event != Event::object_start) {
      if (name != metadata_key || !value.is_null()) throw InputError("{} is not a mapping", name);
    } else if ((depth > 1 && event == Event::object_start) ||
               (depth > 2 && event == Event::array_start)) {
      throw InputError("{} is nested too deeply", name);
    }
    return true;
  }

  void add_key(int depth, const std::string& key) {
    if (depth == 1) {
      name = key;
      fields.clear();
    }
    std::set<std::string>& seen = depth == 1 ? names : fields;
    if (!seen.insert(key).second) throw InputError("its header has {} twice", key);
    if (seen.size() > max_tensors)
      throw InputError("its header has more than the limit of {} entries", max_tensors);
  }

  void add_member(const Json& member) {
    if (name != metadata_key) {
      header.entries.emplace(name, parse_entry(member, name));
      return;
    }
    for (const auto& [key, text] : member.items()) {
      if (!text.is_string()) throw InputError("the metadata {} is not a string", key);
      header.metadata.emplace(key, text.get<std::string>());
    }
  }
};

// The names in the order of their data.
std::vector<std::string> by_offset(const Header& header) {
  std::vector<std::string> names;
  names.reserve(header.entries.size());
  for (const auto& [name, entry] : header.entries) names.push_back(name);
  std::ranges::sort(names, {}, [&](const std::string& name) {
    const Header::Entry& entry = header.entries.at(name);
    return std::pair(entry.offset, entry.bytes);
  });
  return names;
}

}  // namespace

Header Header::of(const Tensors& tensors, Metadata metadata) {
  Header header{.metadata = std::move(metadata)};
  uint64_t offset = 0;
  for (const int64_t width : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (std::min<int64_t>(tensor.element_size(), 8) != width) continue;
      header.entries[name] = {tensor.scalar_type(), tensor.sizes().vec(), offset, tensor.nbytes()};
      offset += tensor.nbytes();
    }
  }
  return header;
}

Header Header::parse(std::string_view json) {
  // The JSON parser would take a zero byte for the end.
  if (!json.starts_with('{') || json.find('\0') != std::string_view::npos)
    throw InputError("its header is not a JSON object");
  Header header;
  if (Json::parse(json, HeaderBuilder{header}, /*allow_exceptions=*/false).is_discarded())
    throw InputError("its header is not valid JSON");
  uint64_t end = 0;
  for (const std::string& name : by_offset(header)) {
    const Entry& entry = header.entries.at(name);
    if (entry.offset != end) throw InputError("the data of {} overlaps or leaves a hole", name);
    end += entry.bytes;
  }
  return header;
}

std::string Header::json() const {
  Json root = Json::object();
  for (const auto& [key, text] : metadata) root[metadata_key][key] = text;
  for (const auto& [name, entry] : entries) {
    root[name] = {{"dtype", dtype_of(entry.type)},
                  {"shape", entry.shape},
                  {"data_offsets", {entry.offset, entry.offset + entry.bytes}}};
  }
  return root.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

uint64_t Header::data_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [name, entry] : entries) bytes += entry.bytes;
  return bytes;
}

SafetensorsFile::SafetensorsFile(const fs::path& path) : file_(path) {
  file_.explain([&] {
    const uint64_t length = little_endian(file_.read(0, length_bytes));
    if (length > max_header_bytes) {
      throw InputError("its header claims {} bytes, more than the limit of {}", length,
                       max_header_bytes);
    }
    header_ = Header::parse(file_.read(length_bytes, length));
    data_start_ = length_bytes + length;
    file_.require(data_start_, header_.data_bytes());
    if (data_start_ + header_.data_bytes() < file_.size())
      throw InputError("it goes on after its last tensor");
  });
}

at::Tensor SafetensorsFile::read(const std::string& name) const {
  const Header::Entry& entry = header_.entries.at(name);
  at::Tensor tensor = at::empty(entry.shape, entry.type);
  file_.explain([&] { file_.read(data_start_ + entry.offset, memory_of(tensor)); });
  return tensor;
}

Tensors SafetensorsFile::read_all() const {
  Tensors tensors;
  for (const auto& [name, entry] : header_.entries) tensors[name] = read(name);
  return tensors;
}

uint64_t SafetensorsFile::hash_data() const {
  constexpr uint64_t block = 1 << 20;
  return file_.explain([&] {
    Hasher hasher;
    for (const auto& [name, entry] : header_.entries) {
      for (uint64_t done = 0; done < entry.bytes; done += block)
        hasher.add(
            file_.read(data_start_ + entry.offset + done, std::min(block, entry.bytes - done)));
    }
    return hasher.value();
  });
}

void write_safetensors(AtomicFile& file, const Tensors& tensors, const Metadata& metadata) {
  const Header header = Header::of(tensors, metadata);
  std::string json = header.json();
  json.resize((json.size() + 7) / 8 * 8, ' ');
  if (json.size() > max_header_bytes || tensors.size() >= max_tensors) {
    throw Error("a file of {} tensors with a header of {} bytes is past the limits of {} and {}",
                tensors.size(), json.size(), max_tensors, max_header_bytes);
  }
  const uint64_t length = json.size();
  file.write({reinterpret_cast<const char*>(&length), length_bytes});
  file.write(json);
  for (const std::string& name : by_offset(header))
    file.write(bytes_of(tensors.at(name).detach().cpu().contiguous()));
}

void write_safetensors(const fs::path& path, const Tensors& tensors, const Metadata& metadata) {
  AtomicFile file(path);
  write_safetensors(file, tensors, metadata);
  file.commit();
}

}  // namespace swav::formats
