#include "kernels/image/color.h"

#include <sstream>

#include <catch2/catch_test_macros.hpp>

#include "tests/image/pictures.h"
#include "tests/image/targets.h"

namespace swav::test {
namespace {

// The FNV-1a hash of the picture that `operation` makes of write.py's.
uint64_t hash_after(const std::string& operation, double amount) {
  constexpr int lines = 1000;
  constexpr int length = 37;  // It leaves padding, which holds noise like the rest.
  constexpr int pitch = kernels::Planes::pitch_for(length);
  const auto place = [](int i) { return (i / 3 / length * 3 + i % 3) * pitch + i / 3 % length; };
  static const std::vector<uint8_t> picture = [&] {
    std::vector<uint8_t> bytes = random_bytes(lines * 3 * pitch);
    for (int i = 0; const uint8_t value : scramble(length, lines).pixels) {
      bytes[place(i)] = i < 30 * length * 3 ? value % 4 * 85 : value;  // greys and corners first
      ++i;
    }
    return bytes;
  }();

  std::vector<uint8_t> bytes = picture;
  const kernels::Planes planes{bytes.data(), lines, length};
  const auto factor = static_cast<float>(amount);
  if (operation == "brightness") kernels::adjust_brightness(planes, factor);
  if (operation == "contrast") kernels::adjust_contrast(planes, factor);
  if (operation == "saturation" || operation == "grey") kernels::adjust_saturation(planes, factor);
  if (operation == "hue") kernels::adjust_hue(planes, amount);
  uint64_t hash = 0xcbf29ce484222325;
  for (int i = 0; i < lines * length * 3; ++i) hash = (hash ^ bytes[place(i)]) * 0x100000001b3;
  return hash;
}

}  // namespace

TEST_CASE("brightness, contrast, saturation, hue and grey equal Pillow's") {
  std::istringstream table(pillow_file("colour.txt"));
  std::string operation;
  double amount = 0;
  int rows = 0;
  for (uint64_t expected = 0; table >> operation >> amount >> expected; ++rows) {
    CAPTURE(operation, amount);
    on_every_target([&] { CHECK(hash_after(operation, amount) == expected); });
  }
  CHECK(rows == 20);
}

}  // namespace swav::test
