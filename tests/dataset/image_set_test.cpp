#include "dataset/image_set.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <sys/stat.h>

#include "dataset/listing.h"
#include "dataset/shapes.h"
#include "dataset/sources/pattern.h"
#include "image/decode.h"
#include "tests/dataset/folders.h"

namespace swav::test {
namespace {

using namespace std::string_literals;
using Catch::Matchers::ContainsSubstring;
using dataset::ImageSet;
using Names = std::vector<std::string>;

void touch(const Scratch& scratch, const Names& names) {
  for (const std::string& name : names) scratch.write(name, "x");
}

}  // namespace

TEST_CASE("a folder lists its files, then its subfolders, whatever they are called") {
  const Scratch scratch;
  const Names names = {"-a b,\"c\"\n.PNG",  ".5.jpg",   "Z.JpEg",  "z.tif",
                       "\xe7\x8c\xab.webp", "\xff.bmp", "a/z.jpg", "a/b/a.jpg",
                       "a.jpg/a.avif"};
  touch(scratch, names);
  const ImageSet images = ImageSet::open(scratch.path());
  CHECK(names_of(images) == names);
  CHECK(images.file(6) == scratch / "a/z.jpg");
  CHECK(images.notes().empty());
}

TEST_CASE("junk files are ignored, and all else is accounted for") {
  const Scratch scratch;
  touch(scratch,
        {"a.jpg", "._a.jpg", ".DS_Store", "Thumbs.db", "a.jpg:Zone.Identifier", "__MACOSX/a.jpg",
         ".ipynb_checkpoints/a-checkpoint.jpg", "@eaDir/a.jpg/s.jpg", "notes.txt", "b.HEIC"});
  scratch.write("download", encode(noise(2, 2), ".png"));
  scratch.write("converted.heic", encode(noise(2, 2), ".jpg"));
  scratch.write("IMG_1",
                "\0\0\0\x18"
                "ftypheic\0\0\0\0mif1heic"s);
  scratch.write("c.nef", "II*\0\x08\0\0\0"s);
  REQUIRE(mkfifo((scratch / "pipe.jpg").c_str(), 0600) == 0);
  const ImageSet images = ImageSet::open(scratch.path());
  CHECK(names_of(images) == Names{"a.jpg", "converted.heic", "download"});
  CHECK_THAT(notes_of(images), ContainsSubstring("2 HEIC files") &&
                                   ContainsSubstring("IMG_1, b.HEIC") &&
                                   ContainsSubstring("1 camera raw file") &&
                                   ContainsSubstring("1 text file: notes.txt"));
}

TEST_CASE("links are followed, but no folder counts twice") {
  const Scratch scratch;
  touch(scratch, {"set/real/a.jpg", "outside/b.jpg", "sibling/c.jpg"});
  fs::create_symlink("real", scratch / "set/alias");
  fs::create_symlink("..", scratch / "set/up");
  fs::create_symlink("../outside", scratch / "set/x");
  fs::create_symlink("../outside", scratch / "set/y");
  fs::create_symlink(".", scratch / "outside/loop");
  fs::create_symlink("real/a.jpg", scratch / "set/link.jpg");
  fs::create_symlink("self.jpg", scratch / "set/self.jpg");
  const ImageSet images = ImageSet::open(scratch / "set/");
  CHECK(names_of(images) == Names{"link.jpg", "self.jpg", "real/a.jpg", "x/b.jpg"});
  CHECK_THAT(notes_of(images), ContainsSubstring("4 folders that a link repeats"));
  std::string bytes;
  CHECK_THROWS_AS(images.read(1, bytes), image::BrokenImage);
}

TEST_CASE("a source without images says what it does hold") {
  const Scratch scratch;
  touch(scratch, {"phone/a.heic", "b.jpg"});
  scratch.write("c.zip", "PK\3\4\0\0"s);
  CHECK_THROWS_WITH(ImageSet::open(scratch / "phone"), ContainsSubstring("1 HEIC file"));
  CHECK_THROWS_WITH(ImageSet::open(scratch / "absent"), ContainsSubstring("No such file"));
  CHECK_THROWS_WITH(ImageSet::open(scratch / "phone/a.heic"), ContainsSubstring("1 HEIC file"));
  CHECK_THROWS_WITH(ImageSet::open(scratch / "c.zip"), ContainsSubstring("unpack"));
  fs::rename(scratch / "c.zip", scratch / "c.xlsx");
  CHECK_THROWS_WITH(ImageSet::open(scratch / "c.xlsx"), ContainsSubstring("is not text"));
}

TEST_CASE("one image is a source, whatever it is called") {
  const Scratch scratch;
  for (const std::string name : {"a.png", "download", "[1] {a,b} $HOME *.png"}) {
    const ImageSet images = ImageSet::open(scratch.write(name, encode(noise(2, 2), ".png")));
    CHECK(names_of(images) == Names{name});
    CHECK(images.file(0) == scratch / name);
  }
}

TEST_CASE("braces spell out as in a shell") {
  using dataset::expand_braces;
  CHECK(expand_braces("{a,b{1,2}}-{,x}") == Names{"a-", "a-x", "b1-", "b1-x", "b2-", "b2-x"});
  CHECK(expand_braces("{098..100}") == Names{"098", "099", "100"});
  CHECK(expand_braces("{10..8}") == Names{"10", "9", "8"});
  CHECK(expand_braces("{x}{a..}{0,1}{") == Names{"{x}{a..}0{", "{x}{a..}1{"});
  CHECK_THROWS_WITH(expand_braces("{0..2000000000}"), ContainsSubstring("too many"));
}

TEST_CASE("a pattern names images and folders, below folders that stay as written") {
  const Scratch scratch;
  const fs::path set = scratch / "set [1] {a,b}";
  for (const std::string name : {"ant/1.jpg", "cat/1.jpg", "cat/._1.jpg", "cat/2.png",
                                 "cat/deep/3.jpg", "cat/a.txt", "dog/1.jpg"}) {
    scratch.write(set / name, "x");
  }
  const auto names = [&](const std::string& pattern) {
    return names_of(ImageSet::open(set / pattern));
  };
  CHECK(names("cat/*.{png,jpg,gif}") == Names{"2.png", "1.jpg"});
  CHECK(names("[cd]*/?.jpg") == Names{"cat/1.jpg", "dog/1.jpg"});
  CHECK(names("cat/**/*.jpg") == Names{"1.jpg", "deep/3.jpg"});
  CHECK(names("cat/**") == Names{"1.jpg", "2.png", "deep/3.jpg"});
  CHECK(names("d*") == Names{"1.jpg"});
  CHECK(class_of_each(ImageSet::open_labelled(set / "{dog,ant,dog}/")) == Names{"dog", "ant"});
  CHECK_THAT(notes_of(ImageSet::open(set / "cat/*")), ContainsSubstring("text file: a.txt"));
  CHECK_THROWS_WITH(names("{cat,eel}"), ContainsSubstring("eel, which is missing"));
  CHECK_THROWS_WITH(names("*.gif"), ContainsSubstring("matches nothing"));
}

TEST_CASE("the fingerprint survives a move and notices a change") {
  const Scratch scratch;
  const uint64_t original = ImageSet::open(write_images(scratch, "here", 3)).fingerprint();
  fs::rename(scratch / "here", scratch / "there");
  CHECK(ImageSet::open(scratch / "there").fingerprint() == original);
  fs::rename(scratch / "there/002.png", scratch / "there/003.png");
  CHECK(ImageSet::open(scratch / "there").fingerprint() != original);
}

TEST_CASE("a saved listing stands in for a folder until that changes") {
  const Scratch scratch;
  touch(scratch, {"set/a/1.jpg", "set/a/2.heic", "other/b.jpg"});
  const fs::path saved = scratch / "listing";
  const auto then = fs::last_write_time(scratch / "set/a") - std::chrono::hours(1);
  fs::last_write_time(scratch / "set/a", then);
  const ImageSet first = ImageSet::open(scratch / "set", saved);
  first.save_listing(saved);

  touch(scratch, {"set/a/3.jpg"});
  CHECK(ImageSet::open(scratch / "set", saved).size() == 2);
  // With the folder's time put back, only listing it again could find the new file.
  fs::last_write_time(scratch / "set/a", then);
  const ImageSet recalled = ImageSet::open(scratch / "set", saved);
  CHECK(recalled.fingerprint() == first.fingerprint());
  CHECK(recalled.notes() == first.notes());
  CHECK(names_of(ImageSet::open(scratch / "other", saved)) == Names{"b.jpg"});
  scratch.write("listing", read_file(saved).substr(0, 60));
  CHECK(ImageSet::open(scratch / "set", saved).size() == 2);
}

TEST_CASE("class folders give labels") {
  const Scratch scratch;
  touch(scratch, {"set/dog/deep/a.jpg", "set/cat/a.jpg", "set/cat/b.jpg", "set/cover.png",
                  "digits/10/a.jpg", "digits/9/a.jpg"});
  const ImageSet images = ImageSet::open_labelled(scratch / "set");
  CHECK(images.classes() == Names{"cat", "dog"});
  CHECK(class_of_each(images) == Names{"cat", "cat", "dog"});
  CHECK_THAT(notes_of(images), ContainsSubstring("cover.png"));
  CHECK(ImageSet::open(scratch / "set").classes().empty());
  CHECK(ImageSet::open_labelled(scratch / "digits").classes() == Names{"9", "10"});
  CHECK_THROWS_WITH(ImageSet::open_labelled(scratch / "set/cat"),
                    ContainsSubstring("outside class"));

  const ImageSet part = images.subset(std::vector<int64_t>{2, 0});
  CHECK(names_of(part) == Names{"dog/deep/a.jpg", "cat/a.jpg"});
  CHECK(class_of_each(part) == Names{"dog", "cat"});
  CHECK(part.fingerprint() != images.fingerprint());
}

TEST_CASE("classes that differ from training's are listed") {
  const Scratch scratch;
  touch(scratch, {"cat/a.jpg", "dog/a.jpg"});
  ImageSet images = ImageSet::open_labelled(scratch.path());
  CHECK_THROWS_WITH(images.match_classes({"dogs", "cat"}),
                    ContainsSubstring("lacks: dog; only training has dogs"));
  images.match_classes({"Dog", "cat"});
  CHECK(images.label(1) == 0);
  images.match_classes({"ant", "cat", "dog"});
  CHECK(images.label(0) == 1);
  CHECK(images.label(1) == 2);
  CHECK_THAT(notes_of(images), ContainsSubstring("these classes: ant"));
}

TEST_CASE("a class is the same in either Unicode form, and keeps its spelling") {
  const Scratch scratch;
  touch(scratch, {"mac/e\u0301/a.jpg", "mac/f/a.jpg", "both/e\u0301/a.jpg", "both/\u00e9/a.jpg"});
  ImageSet mac = ImageSet::open_labelled(scratch / "mac");
  CHECK(mac.classes() == Names{"e\u0301", "f"});
  mac.match_classes({"f", "\u00e9"});
  CHECK(class_of_each(mac) == Names{"\u00e9", "f"});
  const ImageSet both = ImageSet::open_labelled(scratch / "both");
  CHECK(both.classes() == Names{"\u00e9"});
  CHECK_THAT(notes_of(both), ContainsSubstring("count as one class"));
}

TEST_CASE("a list of names gives each back, also after saving") {
  Names names;
  dataset::NameList list;
  for (int i = 0; i < 200; ++i) {
    names.push_back(std::string(i % 7 == 0 ? 0 : 5000, 'a') + std::to_string(i / 2));
    list.append(names.back());
  }
  std::string bytes;
  list.save(bytes);
  std::string_view in = bytes;
  const dataset::NameList loaded = dataset::NameList::load(in);
  CHECK(loaded.hash() == list.hash());
  for (int i = 0; i < 200; ++i) REQUIRE(loaded[i] == names[i]);
}

TEST_CASE("the demo's shapes are eight even classes that follow the seed") {
  const Scratch scratch;
  const auto first_image = [&](const std::string& folder, uint64_t seed) {
    dataset::write_shapes(scratch / folder, {.train = 16, .test = 8, .seed = seed});
    return read_file(ImageSet::open(scratch / folder / "train").file(0));
  };
  const std::string file = first_image("a", 1);
  CHECK(file == first_image("b", 1));
  CHECK(file != first_image("c", 2));
  CHECK(image::decode(file).width == 32);
  const ImageSet test = ImageSet::open_labelled(scratch / "a/test");
  CHECK(class_of_each(test) == ImageSet::open_labelled(scratch / "a/train").classes());
  CHECK(read_file(test.file(0)) != file);
}

}  // namespace swav::test
