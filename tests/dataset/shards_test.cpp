#include "dataset/shards.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "dataset/pack.h"
#include "tests/dataset/folders.h"
#include "tests/support/process.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using dataset::ImageSet;
using Names = std::vector<std::string>;

Names contents_of(const ImageSet& images) {
  Names contents(images.size());
  for (int64_t i = 0; i < images.size(); ++i) images.read(i, contents[i]);
  return contents;
}

Outcome tar(const Arguments& arguments) {
  const Outcome outcome = run(Arguments{"/usr/bin/env", "tar"} + arguments);
  if (outcome.status == 127) SKIP("tar is not installed");
  REQUIRE(outcome.status == 0);
  return outcome;
}

struct Pets {
  Pets() {
    write_images(scratch, "pets/cat", 4);
    write_images(scratch, "pets/dog.v2", 3);
  }
  ImageSet labelled() const { return ImageSet::open_labelled(scratch / "pets"); }

  Scratch scratch;
  fs::path out = scratch / "out";
};

}  // namespace

TEST_CASE_METHOD(Pets, "shards stand in for the folder they were packed from") {
  const dataset::Packed packed = pack(labelled(), out, 8000);
  CHECK(packed.shards == 3);
  fs::rename(out, scratch / "moved");
  const ImageSet shards = ImageSet::open_labelled(scratch / "moved");
  CHECK(names_of(shards) == names_of(labelled()));
  CHECK(contents_of(shards) == contents_of(labelled()));
  CHECK(class_of_each(shards) == class_of_each(labelled()));
  CHECK(shards.fingerprint() == labelled().fingerprint());
  CHECK(shards.file(0).empty());
  CHECK(ImageSet::open(scratch / "moved").fingerprint() ==
        ImageSet::open(scratch / "pets").fingerprint());
}

TEST_CASE_METHOD(Pets,
                 "shards are tar files in the WebDataset layout, readable without the index") {
  pack(labelled(), out, 8000);
  CHECK(tar({"-tf", out / "shard-000002.tar"}).out == "000000006.png\n000000006.cls\n");
  fs::remove(out / dataset::shard_index_name);
  const ImageSet shards = ImageSet::open_labelled(out);
  CHECK(contents_of(shards) == contents_of(labelled()));
  CHECK(class_of_each(shards) == Names{"0", "0", "0", "0", "1", "1", "1"});
}

TEST_CASE_METHOD(Pets, "archives made by tar are read, long names too") {
  const std::string name = fmt::format("{0}/{0}.png", std::string(80, 'n'));
  scratch.write("pets/" + name, "content");
  scratch.write("pets/cat/._000.png", "litter");
  const std::string format = GENERATE("gnu", "pax", "ustar");
  tar({"--format", format, "-cf", scratch / "a.tar", "-C", scratch / "pets", "./cat/001.png",
       "./cat/._000.png", name});
  const ImageSet images = ImageSet::open_labelled(scratch / "a.tar");
  CHECK(names_of(images) == Names{"cat/001.png", name});
  CHECK(contents_of(images) == Names{read_file(scratch / "pets/cat/001.png"), "content"});
  CHECK(images.classes().size() == 2);
}

TEST_CASE_METHOD(Pets, "links in an archive are left out by name") {
  fs::create_hard_link(scratch / "pets/cat/001.png", scratch / "pets/cat/hard.png");
  fs::create_symlink("001.png", scratch / "pets/cat/soft.png");
  tar({"-cf", scratch / "a.tar", "-C", scratch / "pets/cat", "001.png", "hard.png", "soft.png"});
  const ImageSet images = ImageSet::open(scratch / "a.tar");
  CHECK(names_of(images) == Names{"001.png"});
  CHECK_THAT(images.notes().at(0), ContainsSubstring("hard.png") && ContainsSubstring("soft.png"));
}

TEST_CASE_METHOD(Pets, "an unreadable image keeps its place in the shards") {
  const ImageSet images = labelled();
  fs::remove(images.file(2));
  CHECK(pack(images, out, 8000).unreadable.at(0).image == 2);
  CHECK(contents_of(ImageSet::open(out)).at(2).empty());
}

TEST_CASE_METHOD(Pets, "damaged shards are refused by name") {
  pack(labelled(), out, 8000);
  fs::resize_file(out / "shard-000001.tar", GENERATE(1000, 3072));
  CHECK_THROWS_WITH(ImageSet::open(out), ContainsSubstring("shard-000001.tar is missing or lacks"));
  fs::resize_file(out / dataset::shard_index_name, 100);
  CHECK_THROWS_WITH(ImageSet::open(out), ContainsSubstring("checksum"));
  fs::remove(out / dataset::shard_index_name);
  CHECK_THROWS_WITH(ImageSet::open(out), ContainsSubstring("shard-000001.tar: it is cut off"));
}

TEST_CASE_METHOD(Pets, "packing overwrites nothing, and half a pack is never used") {
  CHECK_THROWS_WITH(pack(labelled(), scratch / "pets", 8000), ContainsSubstring("not empty"));
  const auto stop = [](int64_t done) {
    if (done == 6) throw Interrupted("stopped");
  };
  CHECK_THROWS_AS(pack(labelled(), out, 1, stop), Interrupted);
  CHECK_THROWS_WITH(ImageSet::open(out), ContainsSubstring("did not finish"));
  pack(labelled(), out, 8000);
  CHECK(ImageSet::open(out).size() == 7);
  CHECK(dataset::tar_files_in(out).size() == 3);
}

}  // namespace swav::test
