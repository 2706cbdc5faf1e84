#include "monitor/event_file.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/support/scratch.h"

namespace swav::monitor {

using namespace std::string_literals;

// scripts/check pytorch reads whole runs back with TensorBoard itself.
TEST_CASE("events are encoded as TensorBoard's own writer encodes them") {
  CHECK(masked_checksum("123456789") == 0xc78ab0e5);
  const test::Scratch scratch;
  EventFile(scratch.path(), 0).write(2, {{"loss", 0.5}, {"warning", "words are left out"}});
  const std::string bytes = read_file(scratch / "events.out.tfevents.0000000000.swav-train");
  const std::string record = bytes.substr(bytes.size() - 42);
  CHECK(record.starts_with("\x1a\0\0\0\0\0\0\0\x12\x9b\xd8\x2d\x09"s));
  CHECK(record.substr(21, 17) == "\x10\x02\x2a\x0d\x0a\x0b\x0a\x04loss\x15\0\0\0\x3f"s);

  const EventFile resumed(scratch.path(), 300);
  CHECK(read_file(scratch / "events.out.tfevents.0000000001.swav-train")
            .find("\x10\xac\x02\x3a\x02\x08\x01") != std::string::npos);
}

}  // namespace swav::monitor
