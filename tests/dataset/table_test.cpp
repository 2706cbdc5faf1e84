#include <ranges>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "dataset/tables/csv.h"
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

TEST_CASE_METHOD(Lists, "integers are one class however written, and lookalikes are listed") {
  CHECK(labelled("c.jpg,12.0\nc.jpg,1.20E+01\nc.jpg,12\nd/b.jpg,3\n").classes() ==
        Names{"3", "12"});
  CHECK(labelled("c.jpg,1.5\nd/b.jpg,007\n").classes() == Names{"007", "1.5"});
  CHECK_THAT(notes_of(labelled("c.jpg,cat\nd/b.jpg,Cat.\n")),
             ContainsSubstring("`Cat.` and `cat`"));
  CHECK(labelled("c.jpg,1.0e999\nd/b.jpg,0\n").classes().size() == 2);
}

TEST_CASE_METHOD(Lists, "labels never merge or split in silence") {
  const auto [first, second, classes] =
      GENERATE(table<std::string, std::string, size_t>({{"1", "1.0", 1},
                                                        {"3.0", "3.00", 1},
                                                        {"caf\u00e9", "cafe\u0301", 1},
                                                        {"1", "01", 2},
                                                        {"1.1", "1.10", 2},
                                                        {"1000", "1e3", 2},
                                                        {"7", "\uff17", 2},
                                                        {"\u00c9t\u00e9", "\u00e9t\u00e9", 1},
                                                        {"cat", "\"cat \"", 1},
                                                        {"sea lion", "sea  lion", 1},
                                                        {"sea lion", "sea_lion", 1},
                                                        {"sea lion", "sea\u00a0lion", 1},
                                                        {"cat", "cat\u200b", 1}}));
  CAPTURE(first, second);
  const ImageSet images = labelled(fmt::format("c.jpg,{}\nd/b.jpg,{}\n", first, second));
  CHECK(images.classes().size() == classes);
  CHECK_THAT(notes_of(images), ContainsSubstring(classes == 1 ? "one class" : "different classes"));
}

TEST_CASE_METHOD(Lists, "labels that look like mistakes are listed") {
  const auto notes = [&](const std::string& text) { return notes_of(labelled(text)); };
  CHECK(notes("c.jpg,-1\nd/b.jpg,1\nd/b.jpg,1\n").empty());
  CHECK_THAT(notes("c.jpg,cat\nd/b.jpg,cat\n./c.jpg,dog\nc.jpg,eel\n"),
             ContainsSubstring("1 image listed") && ContainsSubstring("c.jpg (`cat` and `dog`)"));
  CHECK_THAT(notes("c.jpg,cat\nd/b.jpg,NaN\n"),
             ContainsSubstring("1 image with no label: d/b.jpg"));
  CHECK_THAT(notes("c.jpg,caf\xe9\n"), ContainsSubstring("not UTF-8"));
}

TEST_CASE("a table may leave out its images' folder and extension") {
  const Scratch scratch;
  for (const std::string name : {"train_images/0.jpg", "train_images/1.png", "train_images/2.JPG",
                                 "train_masks/0.png", "train_masks/1.png", "test_images/0.jpg",
                                 "test_images/1.png", "test_images/2.JPG", "test_images/77.jpg"}) {
    scratch.write(name, "x");
  }
  const std::string text =
      GENERATE(as<std::string>(), "id,breed\n2,a\n0,b\n1,a\n",
               "label;image_id\na;2.JPG\nb;0.jpg\na;1.png\n", ",id,label\n0,2,a\n1,0,b\n2,1,a\n",
               "patient_id,image,label\n0,2,a\n1,0,b\n2,1,a\n", "2 a\n0 b\n1 a\n");
  CAPTURE(text);
  const ImageSet images = ImageSet::open_labelled(scratch.write("trainLabels.csv", text));
  CHECK(names_of(images) ==
        Names{"train_images/2.JPG", "train_images/0.jpg", "train_images/1.png"});
  CHECK(class_of_each(images) == Names{"a", "b", "a"});
  CHECK_THAT(notes_of(images), ContainsSubstring("in train_images/"));
  CHECK_THROWS_WITH(ImageSet::open(scratch.write("labels.csv", text)),
                    ContainsSubstring("could be test_images/2.JPG or train_images/2.JPG"));

  const ImageSet gaps =
      ImageSet::open_labelled(scratch.write("train.csv", "id,label\n5,a\n0,a\n77,b\n1,b\n"));
  CHECK(gaps.size() == 2);
  CHECK_THAT(notes_of(gaps), ContainsSubstring("no image: 2, 4"));
}

TEST_CASE_METHOD(Lists, "several paths on a line are refused or counted") {
  for (const std::string text :
       {"c.jpg d/b.jpg c.jpg", "c.jpg,d/b.jpg,c.jpg\n", R"(["c.jpg", "d/b.jpg", "c.jpg"])",
        "['c.jpg', 'd/b.jpg', 'c.jpg']"}) {
    CHECK_THROWS_WITH(plain(text), ContainsSubstring("3 images on one line"));
  }
  for (const std::string gap : {" ", "\t", ",", ";", ":"}) {
    CHECK_THAT(notes_of(plain(fmt::format("c.jpg{0}d/b.jpg\nd/b.jpg{0}c.jpg\n", gap))),
               ContainsSubstring("further images on 2 lines"));
  }
  scratch.write("a.jpg - copy.jpg", "x");
  CHECK(plain("c.jpg\na.jpg - copy.jpg\n").notes().empty());
  CHECK(plain("name,path,url\nb.jpg,d/b.jpg,https://example.org/1.jpg\n").notes().empty());
}

TEST_CASE_METHOD(Lists, "what is huge is refused, and not echoed") {
  const auto refusal = [&](const std::string& text) -> std::string {
    try {
      labelled(text);
    } catch (const InputError& error) {
      CHECK(std::string_view(error.what()).size() < 600);
      return error.what();
    }
    return "";
  };
  const std::string word(100'000, 'x');
  CHECK_THAT(refusal("c.jpg,a\n" + std::string(9 << 20, 'x')),
             ContainsSubstring("list:2: the line is longer"));
  CHECK_THAT(refusal("c.jpg,a\n" + word + ".jpg,a\n"), ContainsSubstring("that a path can be"));
  CHECK_THAT(refusal("c.jpg," + word), ContainsSubstring("list:1: the label"));
  std::string prose;
  for (int i = 0; i < 10'001; ++i) prose += "no path\n";
  CHECK_THAT(refusal(prose), ContainsSubstring("first 10,000 lines"));
}

TEST_CASE_METHOD(Lists, "a name that exists as written stays, and others are found however spelt") {
  const Names odd = {"~/a.jpg", "$HOME/a.jpg", "*.jpg", "e\u0301.jpg"};
  for (const std::string& name : odd) scratch.write(name, "x");
  CHECK(names_of(plain("~/a.jpg\n$HOME/a.jpg\n*.jpg\n\u00e9.jpg\n")) == odd);
  CHECK_THAT(notes_of(plain("c.jpg\n\xe9.jpg\n")), ContainsSubstring("save it as UTF-8"));
}

TEST_CASE_METHOD(Lists, "a written field starts no formula wherever it is split, and reads back") {
  const Names odd = {"a;=1+1;.png", "b\t@x\t.png",  "c; \"-1.png",     "d\n+1.png",
                     "e\r=1.png",   "f;'=1;=2.png", "37.7,-122.4.png", "g;h.png"};
  std::string text = "path,class\n";
  for (const std::string& name : odd)
    text += dataset::csv_field(scratch.write(name, "x").native()) + ",x\n";
  for (const char separator : {';', '\t', '\n', '\r'}) {
    for (const auto cell : std::views::split(text, separator)) {
      const std::string_view start(cell.begin(), cell.end());
      CHECK(start.find_first_of("=+-@") != std::min(start.find_first_not_of(" \""), start.size()));
    }
  }
  const ImageSet images = plain(text);
  REQUIRE(images.size() == std::ssize(odd));
  for (int64_t i = 0; i < images.size(); ++i) CHECK(images.file(i) == scratch / odd[i]);

  CHECK(dataset::csv_field("37.7,-122.4.png") == "\"37.7,-122.4.png\"");
  CHECK(dataset::csv_field("=1") == "'=1");
  CHECK(dataset::csv_field("cat;=1") == "\"cat;'=1\"");
  CHECK(dataset::csv_field("-1.5") == "-1.5");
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

TEST_CASE_METHOD(Lists, "a list longer than one chunk loses no line") {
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
