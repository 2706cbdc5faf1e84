#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/process.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

fs::path write_pets(const Scratch& scratch) {
  scratch.write("pets/cat/a.jpg", "P2 2 1 255 0 9");
  scratch.write("pets/cat/b.heic", "x");
  scratch.write("pets/dog/c.pgm", "P2 1 3 255 0 9 7");
  scratch.write("pets/dog/\"cut\"\n\xff.png", "");
  return scratch / "pets";
}

}  // namespace

TEST_CASE("scan reports what is there and what is broken, with names kept as text") {
  const Scratch scratch;
  const Outcome text = run(swav_train({"scan", write_pets(scratch)}));
  CHECK(text.status == 0);
  CHECK_THAT(text.out, ContainsSubstring("2 readable, 1 broken") &&
                           ContainsSubstring("height  1 to 3") &&
                           ContainsSubstring("1 HEIC file") &&
                           ContainsSubstring(R"("dog/\"cut\"\n\xff.png": the file is empty)"));
  CHECK_THAT(run(swav_train({"scan", scratch / "pets", "--json"})).out,
             ContainsSubstring(R"({"images":3,"readable":2,"bytes":30,"formats":{"PNM":2},)") &&
                 ContainsSubstring(R"("broken":[{"path":"dog/\"cut\"\n)"));
  CHECK(run(swav_train({"scan", scratch / "absent"})).status == 2);
}

TEST_CASE("pack writes shards that hold the same images, and only into a new folder") {
  const Scratch scratch;
  const Arguments pack = swav_train({"pack", write_pets(scratch), "-o", scratch / "shards"});
  CHECK_THAT(run(pack + Arguments{"--shard-mb", "0.001"}).out,
             ContainsSubstring("3 images with 2 labels into 3 shards"));
  CHECK_THAT(run(swav_train({"scan", scratch / "shards"})).out,
             ContainsSubstring("2 readable, 1 broken"));
  CHECK(run(pack).status == 2);
  CHECK_THAT(run(swav_train({"pack", scratch / "pets/dog", "-o", scratch / "cats"})).err,
             ContainsSubstring("packing no labels, since"));
}

}  // namespace swav::test
