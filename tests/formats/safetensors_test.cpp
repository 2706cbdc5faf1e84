#include "formats/safetensors.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/formats/file_images.h"
#include "tests/support/scratch.h"
#include "tests/support/tensors.h"

namespace swav::formats {

using Catch::Matchers::ContainsSubstring;
using test::ramp;

TEST_CASE("safetensors keep every type, shape and layout") {
  const test::Scratch scratch;
  Tensors tensors = {
      {"scalar", ramp({}, 7)},
      {"empty", ramp({0, 3})},
      {"transposed", ramp({3, 5}).t()},
      {"channels last", ramp({2, 3, 4, 5}).contiguous(at::MemoryFormat::ChannelsLast)},
      {"learned \"é\"", ramp({3}).requires_grad_()},
  };
  for (const ElementType& element : element_types)
    tensors[std::string(element.dtype)] = ramp({3}).to(element.type);
  const Metadata metadata = {{"note", "two\nlines"}};
  write_safetensors(scratch / "a", tensors, metadata);

  const SafetensorsFile file(scratch / "a");
  CHECK(file.header().metadata == metadata);
  REQUIRE(file.header().entries.size() == tensors.size());
  for (const auto& [name, tensor] : file.read_all()) {
    CAPTURE(name);
    CHECK(tensor.scalar_type() == tensors.at(name).scalar_type());
    CHECK(tensor.equal(tensors.at(name)));
    CHECK(file.header().entries.at(name).offset % tensor.element_size() == 0);
  }
}

TEST_CASE("safetensors are read as the format specifies") {
  const test::Scratch scratch;
  const std::string image = test::safetensors_image(
      R"({"b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}, "__metadata__":null,
          "a":{"shape":[2,1],"data_offsets":[4,12],"dtype":"F32"}}  )",
      test::float_bytes({9, 1, 2}));
  const SafetensorsFile file(scratch.write("a", image));
  CHECK(file.read("a").equal(ramp({2, 1}, 1)));
  CHECK(file.read("b").equal(ramp({1}, 9)));
}

TEST_CASE("malformed safetensors are refused with the file and the cause") {
  const auto entry = [](const char* shape, const char* offsets, const char* dtype = "F32") {
    return fmt::format(R"("a":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", dtype, shape,
                       offsets);
  };
  const std::string good = entry("2", "0,8");
  std::string crowd = good;
  for (size_t i = 0; i < max_tensors; ++i)
    crowd += fmt::format(",\"b{}{}", i, entry("0", "0,0").substr(2));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {good + ",", "not valid JSON"},
      {good + "," + good, "a twice"},
      {good + R"(,"b":{"dtype":"U8","shape":[1],"data_offsets":[7,8]})", "overlaps"},
      {good + R"(,"b":[])", "not a mapping"},
      {good + R"(,"__metadata__":{"k":1})", "not a string"},
      {good + R"(,"b":{"shape":)" + std::string(100'000, '['), "nested too deeply"},
      {entry("1", "4,8"), "hole"},
      {entry("1", "0,4"), "goes on after"},
      {entry("3", "0,12"), "cut short"},
      {entry("1000000000000", "0,4000000000000"), "cut short"},
      {entry("3", "0,8"), "do not fit"},
      {entry("2", "8,0"), "do not fit"},
      {entry("-2", "0,8"), "list of sizes"},
      {entry("2.0", "0,8"), "list of sizes"},
      {entry("4611686018427387906", "0,8"), "impossible shape"},
      {entry("2", "0,8", "C64"), "unsupported dtype C64"},
      {crowd, "limit of 50000"},
  };
  const test::Scratch scratch;
  for (const auto& [members, cause] : cases) {
    const std::string image = test::safetensors_image("{" + members + "}", std::string(8, '\0'));
    CHECK_THROWS_WITH(SafetensorsFile(scratch.write("bad.st", image)),
                      ContainsSubstring("bad.st") && ContainsSubstring(cause));
  }
  CHECK_THROWS_WITH(SafetensorsFile(scratch.write("a", test::lowest_first(1ULL << 40, 8))),
                    ContainsSubstring("more than the limit"));
  CHECK_THROWS_AS(SafetensorsFile(scratch.write("a", "")), InputError);
  CHECK_THROWS_AS(SafetensorsFile(scratch.path()), InputError);
}

}  // namespace swav::formats
