#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The bytes of weight files, spelt out independently of the product's writers.
namespace swav::test {

inline std::string lowest_first(uint64_t number, size_t width) {
  return {reinterpret_cast<const char*>(&number), width};
}

inline std::string float_bytes(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

inline std::string safetensors_image(const std::string& header, const std::string& data) {
  return lowest_first(header.size(), 8) + header + data;
}

namespace pickled {

inline std::string text(const std::string& value) {
  return "X" + lowest_first(value.size(), 4) + value;
}

inline std::string integer(int64_t value) { return "\x8a\x08" + lowest_first(value, 8); }

inline std::string tuple(const std::vector<int64_t>& values) {
  std::string bytes = "(";
  for (const int64_t value : values) bytes += integer(value);
  return bytes + "t";
}

// A view of the float storage with the key "0".
inline std::string tensor(int64_t offset, const std::vector<int64_t>& shape,
                          const std::vector<int64_t>& strides) {
  const std::string id =
      "(" + text("storage") + "ctorch\nFloatStorage\n" + text("0") + text("cuda:3") + "K\6NtQ";
  return "ctorch._utils\n_rebuild_tensor_v2\n(" + id + integer(offset) + tuple(shape) +
         tuple(strides) + "\x89}tR";
}

// As Module.state_dict() gives it: an OrderedDict with attributes. `items` are keys and values.
inline std::string state_dict(const std::string& items) {
  return "ccollections\nOrderedDict\n)Rq\1(" + items + "u}" + text("_metadata") + "h\1sb";
}

inline std::string whole(const std::string& value) { return "\x80\2" + value + "."; }

}  // namespace pickled

inline std::string legacy_image(const std::string& object, const std::vector<float>& storage) {
  using pickled::whole;
  return whole("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") + whole("M\xe9\x03") +
         whole("}") + whole(object) + whole("]" + pickled::text("0") + "a") +
         lowest_first(storage.size(), 8) + float_bytes(storage);
}

// With `wide`, every size and offset is in a zip64 field, as in a file of over 4 GB.
inline std::string zip_image(const std::string& object, const std::vector<float>& storage,
                             bool wide = false) {
  const auto zeros = [](size_t count) { return std::string(count, '\0'); };
  const auto narrow = [&](uint64_t value) { return lowest_first(wide ? 0xffff'ffff : value, 4); };
  const std::vector<std::pair<std::string, std::string>> members = {
      {"a/data.pkl", pickled::whole(object)}, {"a/data/0", float_bytes(storage)}};
  std::string body;
  std::string directory;
  for (const auto& [name, data] : members) {
    const std::string extra = wide ? lowest_first(0x18'0001, 4) + lowest_first(data.size(), 8) +
                                         lowest_first(data.size(), 8) + lowest_first(body.size(), 8)
                                   : "";
    directory += "PK\1\2" + zeros(16) + narrow(data.size()) + narrow(data.size()) +
                 lowest_first(name.size(), 2) + lowest_first(extra.size(), 2) + zeros(10) +
                 narrow(body.size());
    directory.append(name).append(extra);
    body += "PK\3\4" + zeros(22) + lowest_first(name.size(), 4);
    body.append(name).append(data);
  }
  std::string end;
  if (wide) {
    end = "PK\6\6" + zeros(36) + lowest_first(directory.size(), 8) + lowest_first(body.size(), 8) +
          "PK\6\7" + zeros(4) + lowest_first(body.size() + directory.size(), 8) + zeros(4);
  }
  return body + directory + end + "PK\5\6" + zeros(8) + narrow(directory.size()) +
         narrow(body.size()) + zeros(2);
}

}  // namespace swav::test
