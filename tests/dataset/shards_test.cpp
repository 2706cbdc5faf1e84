#include "dataset/sources/shards.h"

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
  CHECK(ImageSet::open(out).notes().empty());
}

TEST_CASE_METHOD(Pets, "some shards are named by braces, a glob or a list, with their classes") {
  pack(labelled(), out, 8000);
  scratch.write("tars.txt", "out/shard-000001.tar\r\nout/shard-000002.tar\r\n");
  scratch.write("braces.txt", "# training\nout/shard-{000001..000002}.tar\n");
  const std::string source =
      GENERATE("out/shard-{000001..000002}.tar", "out/*[12].tar", "tars.txt", "braces.txt");
  const ImageSet rest = labelled().subset(std::vector<int64_t>{3, 4, 5, 6});
  const ImageSet shards = ImageSet::open_labelled(scratch / source);
  CHECK(names_of(shards) == names_of(rest));
  CHECK(contents_of(shards) == contents_of(rest));
  CHECK(class_of_each(shards) == class_of_each(rest));
  CHECK(shards.notes().empty());

  shards.save_listing(scratch / "saved");
  CHECK(ImageSet::open(out / "*.tar", scratch / "saved").size() == 7);
  fs::remove(out / dataset::shard_index_name);
  CHECK(names_of(ImageSet::open(scratch / source, scratch / "saved")) == names_of(rest));
  CHECK(ImageSet::open(out, scratch / "saved").size() == 7);
  CHECK(contents_of(ImageSet::open(scratch / source)) == contents_of(rest));
  fs::remove(out / "shard-000002.tar");
  if (source.find('*') == std::string::npos)
    CHECK_THROWS_WITH(ImageSet::open(scratch / source), ContainsSubstring("missing"));
}

TEST_CASE_METHOD(Pets, "packs in subfolders keep their own classes") {
  pack(labelled().subset(std::vector<int64_t>{0}), out / "a", 8000);
  write_images(scratch, "more/ant", 1);
  pack(ImageSet::open_labelled(scratch / "more"), out / "b", 8000);
  CHECK(class_of_each(ImageSet::open_labelled(out)) == Names{"cat", "ant"});
}

TEST_CASE_METHOD(Pets, "whatever else lies among shards is counted") {
  pack(labelled(), out, 8000);
  if (GENERATE(false, true)) fs::remove(out / dataset::shard_index_name);
  scratch.write("out/README.md", "pets");
  scratch.write("out/more.tgz", "\x1f\x8b\x08");
  write_images(scratch, "out/previews", 2);
  scratch.write("out/old/0.tar", read_file(out / "shard-000000.tar"));
  fs::copy(out / "shard-000000.tar", out / "shard-000000.tar.bak");
  const ImageSet shards = ImageSet::open(out);
  CHECK(contents_of(shards) == contents_of(labelled()));
  CHECK_THAT(notes_of(shards),
             ContainsSubstring("1 text file: README.md") &&
                 ContainsSubstring("gzip: more.tgz; unpack") &&
                 ContainsSubstring("2 images outside the shards") &&
                 ContainsSubstring("2 tar files: shard-000000.tar.bak, old/0.tar"));
  CHECK(ImageSet::open(out / "shard-000000.tar.bak").size() == 3);
}

TEST_CASE_METHOD(Pets, "a folder of images is not its backup") {
  tar({"-cf", scratch / "backup.tar", "-C", scratch / "pets", "."});
  fs::rename(scratch / "backup.tar", scratch / "pets/backup.tar");
  CHECK(!labelled().file(0).empty());
  CHECK_THAT(notes_of(labelled()), ContainsSubstring("1 tar file: backup.tar"));
}

TEST_CASE_METHOD(Pets, "tar files joined end to end are not cut short in silence") {
  pack(labelled(), out, 8000);
  const std::string shard = read_file(out / "shard-000000.tar");
  CHECK_THAT(notes_of(ImageSet::open(scratch.write("both.tar", shard + shard))),
             ContainsSubstring("what follows the end"));
}

TEST_CASE_METHOD(Pets, "a compressed shard of any name is to be unpacked") {
  const std::string compressor = GENERATE("gzip", "bzip2", "xz", "zstd", "lz4");
  pack(labelled(), out, 8000);
  const Outcome packed = run({"/usr/bin/env", compressor, "-c", out / "shard-000000.tar"});
  if (packed.status == 127) SKIP(compressor << " is not installed");
  for (const std::string name : {"0.tar", "0.tar.gz", "part0"}) {
    const Scratch own;
    own.write(name, packed.out);
    for (const fs::path& source :
         {own.path(), own / name, own / "*0*", scratch.write("list", (own / name).native())}) {
      CHECK_THROWS_WITH(ImageSet::open(source),
                        ContainsSubstring(compressor) && ContainsSubstring("unpack"));
    }
  }
}

}  // namespace swav::test
