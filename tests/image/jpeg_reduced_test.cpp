#include "image/codecs/jpeg_reduced.h"

#include <optional>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "base/random.h"
#include "image/decode.h"
#include "tests/image/encoders.h"
#include "tests/image/pictures.h"

namespace swav::test {
namespace {

// A file whose header libjpeg has read.
class Opened {
 public:
  explicit Opened(std::string file) : file_(std::move(file)) {
    header_.err = jpeg_std_error(&errors_);
    jpeg_create_decompress(&header_);
    jpeg_mem_src(&header_, reinterpret_cast<const unsigned char*>(file_.data()), file_.size());
    jpeg_read_header(&header_, TRUE);
  }
  Opened(const Opened&) = delete;
  Opened& operator=(const Opened&) = delete;
  ~Opened() { jpeg_destroy_decompress(&header_); }

  std::optional<Image> reduced(int reduction) const {
    Image image;
    if (!image::jpeg::decode_reduced(header_, reduction, image)) return std::nullopt;
    return image;
  }

  Image by_libjpeg(int reduction) {
    header_.scale_num = 1;
    header_.scale_denom = reduction;
    jpeg_start_decompress(&header_);
    Image image;
    image.reshape(header_.output_width, header_.output_height);
    for (int y = 0; y < image.height; ++y) {
      JSAMPROW row = &image.pixels[y * image.width * 3];
      jpeg_read_scanlines(&header_, &row, 1);
    }
    return image;
  }

 private:
  std::string file_;
  jpeg_error_mgr errors_{};
  jpeg_decompress_struct header_{};
};

}  // namespace

TEST_CASE("the reduced decoder is within rounding of libjpeg") {
  Random random(1, Purpose::sampling);
  for (int trial = 0; trial < 200; ++trial) {
    const JpegKind kind{.across = static_cast<int>(1 + random.below(2)),
                        .down = static_cast<int>(1 + random.below(2)),
                        .quality = trial % 4 == 0 ? 100 : static_cast<int>(20 + random.below(80)),
                        .restart_interval = static_cast<int>(random.below(4)),
                        .has_own_codes = random.chance(0.5)};
    const int reduction = 4 << random.below(2);
    const Image picture = noise(1 + random.below(90), 1 + random.below(90), trial);
    // With colour halved one way only, libjpeg averages it both ways and then interpolates.
    Opened file(jpeg_file(kind.across == kind.down ? picture : grey_of(picture), kind));
    CAPTURE(trial, kind.across, kind.down, kind.quality, reduction);
    const std::optional<Image> image = file.reduced(reduction);
    REQUIRE(image);
    CHECK(largest_difference(*image, file.by_libjpeg(reduction)) <= 2);
  }
}

TEST_CASE("the reduced decoder keeps colour that is halved one way") {
  const int across = GENERATE(1, 2);
  const Opened file(jpeg_file(slopes(160, 320), {.across = across, .down = 3 - across}));
  CHECK(largest_difference(file.reduced(4).value(), slopes(40, 80)) <= 8);
}

TEST_CASE("the reduced decoder leaves odd and damaged files to libjpeg") {
  const Image picture = noise(64, 64);
  CHECK(!Opened(jpeg_file(picture, {.progressive = true})).reduced(4));
  CHECK(!Opened(jpeg_file(picture, {.model = JpegKind::grey})).reduced(4));
  const std::string whole = jpeg_file(picture, {.restart_interval = GENERATE(0, 3)});
  CHECK(!Opened(std::string(whole).erase(whole.size() / 2, 900)).reduced(4));
  const std::string half = whole.substr(0, whole.size() / 2);
  CHECK(!Opened(half).reduced(4));
  CHECK_THROWS_AS(image::decode(half, {.short_side = 16}), image::BrokenImage);
}

}  // namespace swav::test
