// Tables of labels, tags and numbers as annotation tools and spreadsheets export them.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/ranges.h>

#include "dataset/pack.h"
#include "dataset/tables/values.h"
#include "tests/dataset/folders.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

struct TableExport : Scratch {
  TableExport() { write_images(*this, "images", 4); }

  fs::path saved(std::string_view text) const { return write("table.csv", text); }
};

std::string targets_in(const dataset::ImageSet& set) {
  const dataset::Values& values = dataset::Values::of(set);
  return fmt::format("{}: {}", fmt::join(values.names, ","), fmt::join(values.numbers, " "));
}

}  // namespace

TEST_CASE_METHOD(TableExport, "other tools' tables give the labels of the clean one") {
  const std::string text = GENERATE(
      "path,label\nimages/000.png,big cat\nimages/001.png,dog\nimages/002.png,Big_Cat "
      "\nimages/003.png,N/A\n",
      "id,file,species\n7,000.png,big cat\n8,001.png,dog\n9,002.png,big cat\n",
      // Roboflow
      "filename, Unlabeled, big cat, dog\n000.png, 0, 1, 0\n001.png, 0, 0, 1\n002.png, 0, 1, "
      "0\n003.png, 1, 0, 0\n",
      // Label Studio
      "annotation_id,annotator,choice,created_at,id,image,lead_time\n"
      "1,1,big cat,2024-05-01T10:00:00Z,1,/data/upload/3/0a1b2c3d-000.png,2.5\n"
      "2,1,dog,2024-05-01T10:00:03Z,2,/data/local-files/?d=images/001.png,1.5\n"
      "3,1,big cat,2024-05-01T10:00:06Z,3,https://example.org/my%20set/002.png,3.5\n",
      "Path;Class\r\nD:\\work\\images\\000.png;big "
      "cat\r\nD:\\work\\images\\001.png;dog\r\nD:\\work\\images\\002.png;big cat\r\n");
  CAPTURE(text);
  const auto set = dataset::ImageSet::open_labelled(saved(text));
  CHECK(class_of_each(set) == std::vector<std::string>{"big cat", "dog", "big cat"});
  for (int image = 0; image < set.size(); ++image)
    CHECK(fs::equivalent(set.file(image), *this / fmt::format("images/00{}.png", image)));
}

TEST_CASE_METHOD(TableExport, "an ambiguous table of labels is refused with its cause") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>(
      {{"file,cat,dog\n000.png,1,0\n001.png,1,1\n", "multilabel"},
       {"file,label\n000.png,cat\n001.png,dog, small\n", "cut short"},
       {"file,label\n/day1/000.png,cat\n/day2/000.png,dog\n",
        "both /day1/000.png and /day2/000.png"}}));
  CHECK_THROWS_WITH(dataset::ImageSet::open_labelled(saved(text)), ContainsSubstring(cause));
}

TEST_CASE_METHOD(TableExport, "splits above the class folders are not classes") {
  for (const char* folder : {"all/train/cat", "all/train/dog", "all/test/cat", "all/test/dog"})
    write_images(*this, folder, 1);
  CHECK_THROWS_WITH(dataset::ImageSet::open_labelled(*this / "all"),
                    ContainsSubstring("all/train"));
}

TEST_CASE_METHOD(TableExport,
                 "ids and a row of units are not targets, and shards keep the targets") {
  const fs::path file =
      saved("id,path,weight,length\n,,kg,cm\n1,images/000.png,2.5,30\n2,images/001.png,4,\n");
  CHECK(targets_in(dataset::open_numbers(file, {})) == "weight,length: 2.5 30 4 nan");
  dataset::pack(dataset::ImageSet::open(file), *this / "shards", 1000);
  fs::remove_all(*this / "images");
  CHECK(targets_in(dataset::open_numbers(*this / "shards", {})) == "weight,length: 2.5 30 4 nan");
}

TEST_CASE_METHOD(TableExport,
                 "numbers are read as spreadsheets show them, and remarks are left out") {
  const auto numbers = [&](const std::string& cell) {
    return dataset::open_numbers(saved("path;x;note;y\n000.png;" + cell + ";checked;0,5\n"), {});
  };
  for (const char* cell :
       {"-1200", "(1200)", "1200-", "-1\u00a0200", "-\uff11\uff12\uff10\uff10", "-1,2E+03"})
    CHECK(targets_in(numbers(cell)) == "x,y: -1200 0.5");
  CHECK_THAT(notes_of(numbers("1")), ContainsSubstring("not targets: note"));
  CHECK_THROWS_WITH(numbers("1.200"), ContainsSubstring("thousands"));
  CHECK(targets_in(dataset::open_tags(saved("path,note,tags\n000.png,checked,cat|dog\n"), {})) ==
        "cat,dog: 1 1");
}

TEST_CASE_METHOD(TableExport, "lists of tags keep the spaces in their names") {
  const std::string cell = GENERATE("big cat;dog", R"("['big cat', 'dog']")", "['big cat' 'dog']",
                                    R"("{""choices"": [""big cat"", ""dog""]}")");
  CHECK(targets_in(dataset::open_tags(saved("path,tags\n000.png," + cell + "\n001.png,big cat\n"),
                                      {})) == "big cat,dog: 1 1 1 0");
  CHECK_THROWS_WITH(
      dataset::open_tags(
          saved("path,tags\n000.png,big cat\n001.png,big cat\n002.png,big cat\n003.png,dog\n"), {}),
      ContainsSubstring("one tag or two"));
}

}  // namespace swav::test
