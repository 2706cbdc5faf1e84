#pragma once

#include <cstdint>
#include <fstream>
#include <string_view>

#include "image/image.h"
#include "monitor/metrics_file.h"

namespace swav::monitor {

// One launch's TensorBoard events.
class EventFile {
 public:
  // Adds a file to `folder`. Readers drop what the earlier ones hold for `first_step` and later.
  EventFile(const fs::path& folder, int64_t first_step);

  // Each number becomes a scalar.
  void write(int64_t step, const Fields& fields);

  void write(int64_t step, std::string_view tag, const image::Image& image);

 private:
  void write_event(int64_t step, std::string_view content);

  fs::path path_;
  std::ofstream file_;
};

// The checksum of TensorBoard's records: CRC-32C, rotated and offset.
uint32_t masked_checksum(std::string_view bytes);

}  // namespace swav::monitor
