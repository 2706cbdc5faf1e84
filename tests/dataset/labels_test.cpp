// Shares of a labelled set, and lists of pairs.

#include <algorithm>
#include <set>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/format.h>

#include "dataset/image_set.h"
#include "dataset/tables/pairs.h"
#include "tests/support/scratch.h"

namespace swav::dataset {
namespace {

using Catch::Matchers::ContainsSubstring;

std::set<std::string> names_in(const ImageSet& images) {
  std::set<std::string> names;
  for (int64_t image = 0; image < images.size(); ++image) names.insert(images.name(image));
  return names;
}

std::vector<int> class_sizes(const ImageSet& images) {
  std::vector<int> sizes(images.classes().size());
  for (int64_t image = 0; image < images.size(); ++image) ++sizes.at(images.label(image));
  return sizes;
}

}  // namespace

TEST_CASE("a share of the labels is balanced, seeded, and part of every larger one") {
  const test::Scratch scratch;
  std::string lines = "rare.jpg,c\n";
  for (int i = 0; i < 299; ++i) lines += fmt::format("{}.jpg,{}\n", i, i < 199 ? "a" : "b");
  const ImageSet all = ImageSet::open_labelled(scratch.write("list.csv", lines));
  const ImageSet tenth = balanced_share(all, 0.1, 1);
  CHECK(class_sizes(tenth) == std::vector{10, 10, 1});
  CHECK(class_sizes(balanced_share(all, 0.001, 1)) == std::vector{1, 1, 1});
  CHECK(balanced_share(all, 1, 1).size() == 300);
  CHECK(balanced_share(all, 0.1, 1).fingerprint() == tenth.fingerprint());
  CHECK(balanced_share(all, 0.1, 2).fingerprint() != tenth.fingerprint());
  CHECK(std::ranges::includes(names_in(tenth), names_in(balanced_share(all, 0.03, 1))));
}

TEST_CASE("a list of pairs is read however it was saved") {
  const test::Scratch scratch;
  scratch.write("a/1.jpg", "");
  const std::string text = GENERATE(
      "a/1.jpg,a/2.jpg,1\na/1.jpg,b/1.jpg,0",
      "\xef\xbb\xbf"
      "first;second;same\r\n\"a/1.jpg\";a/2.jpg;TRUE\r\n;;\r\na/1.jpg;b/1.jpg;FALSE;\r\n",
      "# note\na\\1.jpg\ta\\2.jpg\tsame\n\na\\1.jpg\tb\\1.jpg\tdifferent\n",
      "./a/1.jpg a/2.jpg 1 \na/1.jpg b/1.jpg 0\n", "1 a/1.jpg a/2.jpg\n0 a/1.jpg b/1.jpg\n",
      "sep=,\nPairs for March\n\n,x,y,verdict\n0,a/1.jpg,a/2.jpg,1.0\n1,a/1.jpg,b/1.jpg,0.0\n",
      "fold,Same,x,y,note\n1,yes,a/1.jpg,a/2.jpg,ok\n1,no,a/1.jpg,b/1.jpg,\n");
  const PairList list = read_pairs(scratch.write("pairs.txt", text));
  CAPTURE(text);
  REQUIRE(list.pairs.size() == 2);
  CHECK(list.images.size() == 3);
  CHECK(list.images.file(list.pairs[0].first) == scratch / "a/1.jpg");
  CHECK(list.images.name(list.pairs[1].second) == "b/1.jpg");
  CHECK(list.pairs[0].is_same);
  CHECK(!list.pairs[1].is_same);
}

TEST_CASE("a line that is not a pair is refused") {
  const test::Scratch scratch;
  CHECK_THROWS_WITH(read_pairs(scratch.write("pairs.csv", "a.jpg,b.jpg,1\n\na.jpg,c.jpg\n")),
                    ContainsSubstring("pairs.csv:3") && ContainsSubstring("path,path,1"));
  CHECK_THROWS_WITH(read_pairs(scratch.write("folds.csv", "a.jpg,b.jpg,1,0\n")),
                    ContainsSubstring("2 columns"));
  CHECK_THROWS_WITH(read_pairs(scratch.write("opposite.csv", "a,b,different\na.jpg,b.jpg,1\n")),
                    ContainsSubstring("1 means different"));
  const PairList gap = read_pairs(scratch.write("gap.csv", "a.jpg,,1\na.jpg,b.jpg,1\nTotal,,1\n"));
  CHECK_THAT(gap.images.notes().at(0), ContainsSubstring("no image: 1, 3"));
  CHECK_THROWS_WITH(read_pairs(scratch.write("empty.csv", "a,b,same\n")),
                    ContainsSubstring("no pairs"));
}

}  // namespace swav::dataset
