#include "storage/input_file.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/support/scratch.h"

namespace swav {

TEST_CASE("an input file is read by position, up to its end and after its name has gone") {
  const test::Scratch scratch;
  const InputFile file(scratch.write("a", "0123456789"));
  fs::remove(file.path());
  std::string bytes;
  file.read(7, 5, bytes);
  CHECK(file.size() == 10);
  CHECK(bytes == "789");
}

TEST_CASE("a fault of the file is bad input, and a fault of the machine is not") {
  const test::Scratch scratch;
  CHECK_THROWS_AS(InputFile(scratch / "absent"), UnreadableFile);
  CHECK_THROWS_AS(InputFile(scratch.path()), UnreadableFile);
  try {
    std::string bytes;
    InputFile("/proc/self/mem").read(0, 1, bytes);  // Nothing is mapped there, which gives EIO.
    FAIL("it was read");
  } catch (const Error& error) {
    CHECK(dynamic_cast<const InputError*>(&error) == nullptr);
  }
}

}  // namespace swav
