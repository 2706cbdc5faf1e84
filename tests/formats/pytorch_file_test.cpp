#include "formats/pytorch_file.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "formats/pickle.h"
#include "tests/formats/file_images.h"
#include "tests/support/scratch.h"
#include "tests/support/tensors.h"

// scripts/check pytorch compares with PyTorch itself.
namespace swav::formats {
namespace {

using Catch::Matchers::ContainsSubstring;
using test::ramp;
using namespace test::pickled;

enum class Container { zip, zip64, legacy };

std::string image_of(Container container, const std::string& object) {
  const std::vector<float> storage = {0, 1, 2, 3, 4, 5};
  return container == Container::legacy
             ? test::legacy_image(object, storage)
             : test::zip_image(object, storage, container == Container::zip64);
}

Tensors read_image(const std::string& image) {
  const test::Scratch scratch;
  return read_pytorch_file(UntrustedFile(scratch.write("a.pth", image)));
}

}  // namespace

TEST_CASE("PyTorch files give their tensors, named by their paths") {
  const auto container = GENERATE(Container::zip, Container::zip64, Container::legacy);
  std::string object = state_dict(
      text("columns") + tensor(0, {3, 2}, {1, 3}) + text("tail") + tensor(4, {2}, {1}) +
      text("learned") + "ctorch._utils\n_rebuild_parameter\n(" + tensor(5, {}, {}) + "\x88}tR");
  const std::string way = GENERATE("", "state_dict.", "nets.0.", "7.");
  if (way == "7.")  // beside an optimiser's moments
    object = "}(" + integer(7) + object + text("state") + "}(" + integer(0) + "}(" + text("m") +
             tensor(0, {6}, {1}) + "uuu";
  if (way == "state_dict.")
    object = "}(" + text("epoch") + integer(1LL << 40) + text("state_dict") + object + "u";
  if (way == "nets.0.")  // in a dict that holds itself too
    object = "}q\2(" + text("self") + "h\2" + text("nets") + "]" + object + "au";

  const Tensors tensors = read_image(image_of(container, object));
  REQUIRE(tensors.size() == 3);
  CHECK(tensors.at(way + "columns").equal(ramp({2, 3}).t()));
  CHECK(tensors.at(way + "tail").equal(ramp({2}, 4)));
  CHECK(tensors.at(way + "learned").equal(ramp({}, 5)));
}

TEST_CASE("a call in a pickle is never made") {
  const test::Scratch scratch;
  const std::string call = "cos\nmkdir\n" + text(scratch / "made") + "\x85R";
  const std::string object = state_dict(text("args") + call + text("w") + tensor(0, {6}, {1}));
  CHECK(read_image(image_of(Container::zip, object)).size() == 1);
  CHECK_THROWS_WITH(read_image(image_of(Container::zip, call)), ContainsSubstring("no dict"));
  CHECK_FALSE(fs::exists(scratch / "made"));
}

TEST_CASE("a tensor cannot reach outside its storage") {
  const std::string view =
      GENERATE(tensor(0, {7}, {1}), tensor(1, {6}, {1}), tensor(-1, {2}, {1}), tensor(5, {2}, {-1}),
               tensor(0, {3}, {INT64_MAX}), tensor(0, {1LL << 40}, {0}), tensor(0, {2, 2}, {1}));
  CHECK_THROWS_WITH(read_image(image_of(Container::zip, state_dict(text("w") + view))),
                    ContainsSubstring("a.pth") && ContainsSubstring("w reaches outside"));
}

TEST_CASE("a PyTorch file that is cut anywhere is refused") {
  const auto container = GENERATE(Container::zip, Container::legacy);
  const std::string image = image_of(container, state_dict(text("w") + tensor(0, {6}, {1})));
  const size_t comment_length = container == Container::zip ? 2 : 0;
  for (size_t size = 0; size < image.size() - comment_length; size += 3)
    CHECK_THROWS_AS(read_image(image.substr(0, size)), InputError);
}

TEST_CASE("pickles are bounded however they nest") {
  const std::string deep = "N" + std::string(200'000, '\x85') + ".";
  std::string_view rest = deep;
  CHECK(Pickle(rest).root().items.size() == 1);

  const std::string endless(max_pickle_operations + 1, '(');
  rest = endless;
  CHECK_THROWS_WITH(Pickle(rest), ContainsSubstring("past the limit"));
}

TEST_CASE("a written .pth reads back, and holds only a view's own elements") {
  const test::Scratch scratch;
  const Tensors tensors = {{"view", ramp({100'000, 2}).narrow(0, 5, 3).t()},
                           {"count", ramp({}, 3).to(at::kLong)}};
  write_pytorch_file(scratch / "a.pth", tensors);
  const UntrustedFile file(scratch / "a.pth");
  CHECK(is_pytorch_file(file));
  CHECK(file.size() < 10'000);
  const Tensors read = read_pytorch_file(file);
  for (const auto& [name, written] : tensors) CHECK(read.at(name).equal(written));
}

}  // namespace swav::formats
