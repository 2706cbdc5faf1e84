#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensors.h"
#include "formats/untrusted_file.h"

namespace swav::formats {

// What a safetensors file says that it holds.
struct Header {
  struct Entry {
    at::ScalarType type = at::kFloat;
    std::vector<int64_t> shape;
    uint64_t offset = 0;  // from the start of the data
    uint64_t bytes = 0;
  };

  std::map<std::string, Entry, std::less<>> entries;
  Metadata metadata;

  // Lays the tensors out back to back, wider elements first so that all are aligned.
  static Header of(const Tensors& tensors, Metadata metadata);

  // Throws InputError for anything that the format forbids, or that is past the limits.
  static Header parse(std::string_view json);

  std::string json() const;  // one spelling for equal headers
  uint64_t data_bytes() const;
};

// Reads one tensor at a time. Its errors are InputErrors that name the file.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const fs::path& path);

  const fs::path& path() const { return file_.path(); }
  const Header& header() const { return header_; }
  at::Tensor read(const std::string& name) const;
  Tensors read_all() const;

  // The hash() of all tensors' bytes in the order of their names, in constant memory.
  uint64_t hash_data() const;

 private:
  UntrustedFile file_;
  Header header_;
  uint64_t data_start_ = 0;
};

// The tensors may have any strides and device. They are converted one at a time.
void write_safetensors(AtomicFile& file, const Tensors& tensors, const Metadata& metadata);
void write_safetensors(const fs::path& path, const Tensors& tensors, const Metadata& metadata = {});

}  // namespace swav::formats
