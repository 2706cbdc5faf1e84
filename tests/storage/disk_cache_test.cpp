#include "storage/disk_cache.h"

#include <catch2/catch_test_macros.hpp>
#include <fmt/format.h>

#include "tests/support/scratch.h"

namespace swav::test {

TEST_CASE("a full cache drops what was used longest ago, and nothing of the user's") {
  const Scratch scratch;
  const fs::path own = scratch.write("cache/notes.txt", std::string(9000, 'n'));
  const DiskCache cache(own.parent_path(), 4500);
  const auto file_of = [&](int key) {
    return own.parent_path() / fmt::format("{:016x}.swav-cached", key);
  };
  for (int key = 1; key <= 4; ++key) {
    cache.write(key, std::string(1000, static_cast<char>('a' + key)));
    fs::last_write_time(file_of(key), fs::last_write_time(own) - std::chrono::hours(9 - key));
  }
  CHECK(cache.read(1, 998, 5) == "bb");
  cache.write(5, std::string(1000, 'f'));
  CHECK_FALSE(cache.read(2));
  for (const int key : {1, 3, 4, 5}) CHECK(cache.read(key));
  CHECK(fs::exists(own));

  fs::resize_file(file_of(5), 600);
  CHECK_FALSE(cache.read(5, 0, 1));
}

}  // namespace swav::test
