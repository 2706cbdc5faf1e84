// The few protocol buffer messages that TensorBoard needs are written by hand, field by field.

#include "monitor/event_file.h"

#include <bit>
#include <cerrno>
#include <chrono>

#include <fmt/format.h>

#include "formats/protobuf.h"

namespace swav::monitor {
namespace {

using namespace formats::protobuf;

// Field numbers, of the messages Event, Summary, Value, Image and SessionLog.
enum EventField {
  event_time = 1,
  event_step = 2,
  event_version = 3,
  event_summary = 5,
  event_session = 7
};
enum SummaryField { summary_value = 1 };
enum ValueField { value_tag = 1, value_scalar = 2, value_image = 4 };
enum ImageField { image_height = 1, image_width, image_channels, image_png };
enum SessionField { session_status = 1 };
constexpr int status_start = 1;

std::string tagged(std::string_view tag, const std::string& content) {
  return nested(summary_value, nested(value_tag, tag) + content);
}

// Readers take files in the order of their names. A count keeps that right where clocks would not.
fs::path next_file(const fs::path& folder) {
  make_folder(folder);
  fs::path path;
  for (auto count = std::distance(fs::directory_iterator(folder), {});
       path.empty() || fs::exists(path); ++count) {
    path = folder / fmt::format("events.out.tfevents.{:010}.swav-train", count);
  }
  return path;
}

}  // namespace

uint32_t masked_checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1) * 0x82f63b78;
  }
  return std::rotr(~crc, 15) + 0xa282ead8;
}

EventFile::EventFile(const fs::path& folder, int64_t first_step)
    : path_(next_file(folder)), file_(path_, std::ios::binary) {
  write_event(0, nested(event_version, "brain.Event:2"));
  // The first file needs this too, since a reader ignores the first start that it meets.
  write_event(first_step, nested(event_session, integer(session_status, status_start)));
}

void EventFile::write(int64_t step, const Fields& fields) {
  std::string summary;
  for (const auto& [name, value] : fields) {
    if (std::holds_alternative<std::string>(value)) continue;
    const double number =
        std::holds_alternative<double>(value) ? std::get<double>(value) : std::get<int64_t>(value);
    summary += tagged(name, floating(value_scalar, static_cast<float>(number)));
  }
  if (!summary.empty()) write_event(step, nested(event_summary, summary));
}

void EventFile::write(int64_t step, std::string_view tag, const image::Image& image) {
  const std::string picture = integer(image_height, image.height) +
                              integer(image_width, image.width) + integer(image_channels, 3) +
                              nested(image_png, image::encode(image, ".png"));
  write_event(step, nested(event_summary, tagged(tag, nested(value_image, picture))));
}

void EventFile::write_event(int64_t step, std::string_view content) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event =
      (floating(event_time, now.count()) + integer(event_step, step)).append(content);
  for (const std::string& part : {fixed<uint64_t>(event.size()), event})
    file_ << part << fixed(masked_checksum(part));
  if (!file_.flush()) throw_write_error(path_, errno);
}

}  // namespace swav::monitor
