#include "loader/loader.h"

#include <algorithm>
#include <csignal>
#include <map>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/dataset/folders.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using dataset::ImageSet;
using loader::Layout;
using loader::Loader;
using loader::LoaderSettings;
using Groups = std::vector<image::CropGroup>;
using Bytes = std::vector<uint8_t>;

LoaderSettings training(int workers = 2) {
  return {.views = Groups{{.size = 16, .count = 2}, {.size = 7, .count = 3}},
          .batch_size = 6,
          .seed = 31,
          .workers = workers};
}

struct Rig {
  Rig(const ImageSet& images, const loader::Plan& plan, const LoaderSettings& settings)
      : memory(2, Bytes(Layout(images, settings.views, settings.batch_size).bytes, 1)),
        loader(images, plan, settings, {memory[0].data(), memory[1].data()}) {}

  std::vector<Bytes> memory;
  Loader loader;
};

struct Row {
  int64_t asked;
  int64_t used;
  Bytes crops;
  bool operator==(const Row&) const = default;
};

struct Pass {
  std::map<std::pair<int64_t, int64_t>, Row> rows;  // by epoch and position
  std::map<int64_t, std::string> broken;
  bool operator==(const Pass&) const = default;
};

Pass load_all(const ImageSet& images, const loader::Plan& plan, const LoaderSettings& settings,
              Pass pass = {}) {
  Rig rig(images, plan, settings);
  while (const auto batch = rig.loader.next()) {
    for (int64_t i = 0; i < std::ssize(batch->used); ++i) {
      Row row{batch->rows.images[i], batch->used[i]};
      for (const loader::Run& run : rig.loader.layout().runs) {
        const int64_t size = run.crops * run.crop_bytes();
        std::copy_n(&rig.memory[batch->slot][run.offset + i * size], size,
                    std::back_inserter(row.crops));
      }
      pass.rows[{batch->rows.epoch, batch->rows.first_position + i}] = row;
    }
    for (const auto& [image, reason] : batch->broken) pass.broken[image] = reason;
    rig.loader.release(batch->slot);
  }
  return pass;
}

// Twenty images, of which 3, 4 and 11 are broken.
ImageSet damaged_set(const Scratch& scratch) {
  const ImageSet images = ImageSet::open(write_images(scratch, "set", 20));
  scratch.write("set/003.png", "");
  scratch.write("set/004.png", encode(noise(40, 40), ".jpg").substr(0, 900));
  fs::remove(scratch / "set/011.png");
  return images;
}

}  // namespace

TEST_CASE("consecutive crops of one size share a block") {
  const Scratch scratch;
  const Layout layout(ImageSet::open(write_images(scratch, "images", 1)),
                      Groups{{.size = 5}, {.size = 5, .count = 2}, {.size = 3}, {.size = 5}}, 2);
  REQUIRE(layout.runs.size() == 3);
  CHECK(layout.runs[0].crops == 3);
  CHECK(layout.runs[1].first_crop == 3);
  CHECK(layout.runs[1].offset == 512);
  CHECK(layout.runs[2].offset == 576);
  CHECK(layout.bytes == 768);
}

TEST_CASE("an image's crops lie together, each made by its own group") {
  const Scratch scratch;
  for (const int i : {0, 1})
    scratch.write(fmt::format("{}.png", i), encode(noise(8, 8, i), ".png"));
  Groups groups(
      2, {.size = 8,
          .scale = {1, 1},
          .distortion = {.ratio = {1, 1}, .flip = 0, .jitter = 0, .grayscale = 0, .blur = 0}});
  groups[1].distortion.flip = 1;
  Rig rig(ImageSet::open(scratch.path()), loader::in_order(0, 2, 2), {groups, 2});
  Bytes expected;
  for (int crop = 0; crop < 4; ++crop) {
    std::ranges::copy(stored_for(noise(8, 8, crop / 2), 1 + crop % 2).pixels,
                      std::back_inserter(expected));
  }
  CHECK(rig.memory.at(rig.loader.next()->slot) == expected);
}

TEST_CASE("batches depend on nothing but the seed and the step") {
  const Scratch scratch;
  const ImageSet images = damaged_set(scratch);
  const loader::Sampler sampler(31, images.size(), 6);
  const Pass expected = load_all(images, sampler.plan(0, 10), training(0));
  REQUIRE(expected.rows.size() == 60);

  SECTION("workers") {
    CHECK(load_all(images, sampler.plan(0, 10), training(GENERATE(1, 7))) == expected);
  }
  SECTION("a resume") {
    const Pass before = load_all(images, sampler.plan(0, 4), training());
    CHECK(load_all(images, sampler.plan(4, 10), training(), before) == expected);
  }
  SECTION("ranks") {
    Pass all;
    for (int rank = 0; rank < 3; ++rank)
      all = load_all(images, sampler.plan(0, 10, rank, 3), training(), all);
    CHECK(all == expected);
  }
  SECTION("the cache") {
    LoaderSettings settings = training(4);
    const int64_t budget = GENERATE(8'000, 1'000'000);
    settings.cache = std::make_shared<loader::ImageCache>(budget);
    CHECK(load_all(images, sampler.plan(0, 10), settings) == expected);
    CHECK(settings.cache->bytes() > 0);
    CHECK(settings.cache->bytes() <= std::min<int64_t>(budget, 17 * 2000));
  }
}

TEST_CASE("an image's crops differ by crop, epoch and seed") {
  const Scratch scratch;
  const ImageSet images = ImageSet::open(write_images(scratch, "set", 1));
  const auto crops = [&](int64_t epoch, uint64_t seed) {
    LoaderSettings settings = training();
    settings.seed = seed;
    return load_all(images, loader::in_order(0, 1, 1, epoch), settings).rows.begin()->second.crops;
  };
  const Bytes first = crops(0, 1);
  CHECK(first != crops(1, 1));
  CHECK(first != crops(0, 2));
  CHECK_FALSE(std::equal(first.data(), &first[768], &first[768]));
}

TEST_CASE("loaders that need different detail share a cache") {
  const Scratch scratch;
  scratch.write("a.jpg", encode(noise(256, 256), ".jpg"));
  const ImageSet images = ImageSet::open(scratch.path());
  const auto cache = std::make_shared<loader::ImageCache>(1 << 20);
  const auto view = [&](int size, const std::shared_ptr<loader::ImageCache>& kept) {
    return load_all(images, loader::in_order(0, 1, 1),
                    {.views = image::View::whole(size), .batch_size = 1, .cache = kept});
  };
  const std::vector uncached = {view(16, nullptr), view(100, nullptr)};
  CHECK(std::vector{view(16, cache), view(100, cache)} == uncached);
  fs::remove(scratch / "a.jpg");
  CHECK(std::vector{view(16, cache), view(100, cache)} == uncached);
}

TEST_CASE("a broken image is reported, and replaced or left black") {
  const Scratch scratch;
  LoaderSettings settings = training();
  settings.replace_broken = GENERATE(true, false);
  const Pass pass = load_all(damaged_set(scratch), loader::in_order(0, 20, 6), settings);
  REQUIRE(pass.rows.size() == 20);
  REQUIRE(pass.broken.size() == 3);
  CHECK_THAT(pass.broken.at(3), ContainsSubstring("empty"));
  CHECK_THAT(pass.broken.at(4), ContainsSubstring("damaged JPEG"));
  CHECK_THAT(pass.broken.at(11), ContainsSubstring("No such file"));
  for (const auto& [place, row] : pass.rows) {
    const bool is_dropped = pass.broken.contains(row.asked) && !settings.replace_broken;
    CHECK((row.used == row.asked) == !pass.broken.contains(row.asked));
    CHECK_FALSE(pass.broken.contains(row.used));
    CHECK((row.used == loader::Batch::no_image) == is_dropped);
    CHECK((std::ranges::max(row.crops) == 0) == is_dropped);
  }
}

TEST_CASE("a set with nothing to replace an image by is an error") {
  const Scratch scratch;
  for (const char* name : {"a.jpg", "b.jpg"}) scratch.write(name, "text");
  Rig rig(ImageSet::open(scratch.path()), loader::in_order(0, 1, 1), training(GENERATE(0, 3)));
  CHECK_THROWS_WITH(rig.loader.next(), ContainsSubstring("a.jpg") && ContainsSubstring("scan"));
}

TEST_CASE("the loader works ahead only as far as its slots, and can end at any time") {
  const Scratch scratch;
  const ImageSet images = ImageSet::open(write_images(scratch, "set", 6));
  int64_t furthest = 0;
  const loader::Plan endless = [&](int64_t batch) {
    furthest = batch;
    return loader::Sampler(1, 6, 6).rows(batch);
  };
  for (int taken = 0; taken < 20; ++taken) {
    Rig rig(images, endless, training(4));
    for (int i = 0; i < taken; ++i) rig.loader.release(rig.loader.next()->slot);
    CHECK(furthest == taken + 1);
  }
  Rig rig(images, endless, training());
  CHECK(rig.loader.next()->slot != rig.loader.next()->slot);
  CHECK_THROWS_WITH(rig.loader.next(), ContainsSubstring("holds every slot"));
}

TEST_CASE("workers take no signals") {
  const Scratch scratch;
  const auto threads_that_block = [] {
    int count = 0;
    for (const auto& thread : fs::directory_iterator("/proc/self/task")) {
      const std::string status = read_file(thread.path() / "status");
      const uint64_t mask = std::stoull(status.substr(status.find("SigBlk:") + 7), nullptr, 16);
      count += mask >> (SIGTERM - 1) & mask >> (SIGUSR1 - 1) & 1;
    }
    return count;
  };
  const ImageSet images = ImageSet::open(write_images(scratch, "set", 1));
  Rig first(images, loader::in_order(0, 1, 1),
            training(1));  // A sanitizer's thread starts with it.
  const int before = threads_that_block();
  Rig second(images, loader::in_order(0, 1, 1), training(3));
  CHECK(second.loader.next());
  CHECK(threads_that_block() == before + 3);
}

}  // namespace swav::test
