#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/dataset/folders.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using dataset::ImageSet;
using Names = std::vector<std::string>;

struct Lists {
  Lists() {
    for (const std::string& name : names) scratch.write(name, "x");
  }
  ImageSet plain(const std::string& text) const {
    return ImageSet::open(scratch.write("list", text));
  }
  ImageSet labelled(const std::string& text) const {
    return ImageSet::open_labelled(scratch.write("list", text));
  }

  Scratch scratch;
  Names names = {"d/b.jpg", "d/a, 2.png", "c.jpg"};
};

std::string as_utf16(std::string_view ascii) {
  std::string wide = "\xff\xfe";
  for (const char c : ascii) wide += {c, '\0'};
  return wide;
}

}  // namespace

TEST_CASE_METHOD(Lists, "a list of paths reads the same however it was saved") {
  const std::string text =
      GENERATE(as<std::string>(), "d/b.jpg\nd/a, 2.png\nc.jpg",
               "\xef\xbb\xbf"
               "d/b.jpg\r\nd/a, 2.png\r\nc.jpg\r\n",
               "d/b.jpg\rd/a, 2.png\rc.jpg\r", as_utf16("d/b.jpg\r\nd/a, 2.png\r\nc.jpg\r\n"),
               "\n  d/b.jpg \n\n\t\nd/a, 2.png\t\nc.jpg\xc2\xa0\n\n",
               "# kept\n./d/b.jpg\n#d/x.jpg\nd/._b.jpg\n./d/a, 2.png\n./c.jpg\n",
               "path\n\"d\\b.jpg\"\n\".\\d\\a, 2.png\"\n\"c.jpg\"\n",
               "path,cluster,score\nd/b.jpg,1,0.5\n\"d/a, 2.png\",2,0.5\nc.jpg,1,0.5\n");
  CAPTURE(text);
  const ImageSet images = plain(text);
  CHECK(names_of(images) == names);
  CHECK(fs::exists(images.file(1)));
  CHECK(images.notes().empty());
}

TEST_CASE_METHOD(Lists, "labels read the same however a spreadsheet saved them") {
  const std::string text = GENERATE(
      as<std::string>(), "d/b.jpg,dog\n\"d/a, 2.png\",cat\nc.jpg,dog\n",
      "d/b.jpg, dog\nd/a, 2.png, cat\nc.jpg, dog\n",
      "sep=;\r\nPets;;\r\n;;\r\nFile;Animal;\r\nd/b.jpg;dog;\r\nd/a, "
      "2.png;cat;\r\nc.jpg;dog;\r\n;;\r\n",
      as_utf16("path\tlabel\r\nd/b.jpg\tdog\r\nd/a, 2.png\tcat\r\nc.jpg\tdog\r\n"),
      "\"dog\",\"d/b.jpg\"\n\"cat\",\"d/a, 2.png\"\n\"dog\",\"c.jpg\"\n",
      ",file,kind\n0,d/b.jpg,dog\n1,\"d/a, 2.png\",cat\n2,c.jpg,dog\n",
      "path;note;Label\nd/b.jpg;\"two\n\"\"lines\"\"\";dog\nd/a, 2.png;;cat\nc.jpg;x;dog\n",
      "d/b.jpg dog\nd/a, 2.png cat\nc.jpg  dog\n");
  CAPTURE(text);
  const ImageSet images = labelled(text);
  CHECK(names_of(images) == names);
  CHECK(class_of_each(images) == Names{"dog", "cat", "dog"});
  CHECK(images.classes() == Names{"cat", "dog"});
  CHECK(images.notes().empty());
}

TEST_CASE_METHOD(Lists, "whole numbers are one class however written, and lookalikes are named") {
  CHECK(labelled("c.jpg,12.0\nc.jpg,1.20E+01\nc.jpg,12\nc.jpg,3\n").classes() == Names{"3", "12"});
  CHECK(labelled("c.jpg,1.5\nc.jpg,007\n").classes() == Names{"007", "1.5"});
  CHECK_THAT(notes_of(labelled("c.jpg,cat\nc.jpg,Cat.\n")), ContainsSubstring("`Cat.` and `cat`"));
}

TEST_CASE_METHOD(Lists, "paths may be absolute, under the home folder or the working directory") {
  const Scratch elsewhere;
  const auto first_file = [&](const std::string& text) {
    return ImageSet::open(elsewhere.write("list", text)).file(0);
  };
  CHECK(first_file(scratch / "c.jpg") == scratch / "c.jpg");
  CHECK(first_file("~/c.jpg") == expand_home("~/c.jpg"));
  const fs::path before = fs::current_path();
  fs::current_path(scratch.path());
  const fs::path file = first_file("c.jpg");
  fs::current_path(before);
  CHECK(fs::equivalent(file, scratch / "c.jpg"));
}

TEST_CASE_METHOD(Lists, "a missing image keeps its place, and other lines are counted") {
  scratch.write("bare", "x");
  const ImageSet images = plain("gone.jpg\nc.jpg\nTotal: 2\nbare\n");
  CHECK(names_of(images) == Names{"gone.jpg", "c.jpg", "bare"});
  CHECK_THAT(notes_of(images), ContainsSubstring("1 line") && ContainsSubstring("no image: 3"));
}

TEST_CASE_METHOD(Lists, "a list longer than one piece loses no line") {
  const std::string folder(200, 'f');
  std::string text;
  for (int i = 0; i < 12'000; ++i) text += fmt::format("/{}/{}.jpg\r\n", folder, i);
  const ImageSet images = plain(text);
  CHECK(images.size() == 12'000);
  CHECK(images.notes().empty());
  CHECK(images.name(11'999) == fmt::format("/{}/11999.jpg", folder));
}

TEST_CASE_METHOD(Lists, "a list that cannot be read names the line") {
  CHECK_THROWS_WITH(labelled("c.jpg,cat\n\nd/b.jpg,\n"),
                    ContainsSubstring("list:3: d/b.jpg has no label"));
  CHECK_THROWS_WITH(labelled("c.jpg\n"), ContainsSubstring("list:1: c.jpg has no label"));
  CHECK_THROWS_WITH(labelled("c.jpg,cat,7\n"), ContainsSubstring("2 columns could hold the label"));
  CHECK_THROWS_WITH(plain("c.jpg\n\"d/b.jpg\nc.jpg\n"),
                    ContainsSubstring("list:2: a quotation mark"));
}

}  // namespace swav::test
