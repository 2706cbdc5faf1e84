#include "base/files.h"

#include <cstdlib>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "tests/support/scratch.h"

namespace swav::test {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("an atomic file replaces the old one only when committed") {
  const Scratch scratch;
  const fs::path path = scratch.write("file", "old");
  {
    AtomicFile abandoned(path);
    abandoned.write("half");
  }
  CHECK(read_file(path) == "old");
  write_atomically(path, "new");
  CHECK(read_file(path) == "new");
  CHECK(std::distance(fs::directory_iterator(scratch.path()), {}) == 1);
}

TEST_CASE("it clears away what killed writers of that file left, and nothing else") {
  const Scratch scratch;
  const fs::path dead = scratch.write("a.npy.123.partial", "half");
  const fs::path live = scratch.write("a.npy.124.partial", "half");
  const std::vector others = {live, scratch.write("b.npy.123.partial", ""),
                              scratch.write("a.npy.mine.partial", "")};
  const int writer = open(live.c_str(), O_WRONLY);
  REQUIRE(flock(writer, LOCK_EX) == 0);
  write_atomically(scratch / "a.npy", "whole");
  close(writer);
  CHECK(!fs::exists(dead));
  for (const fs::path& file : others) CHECK(fs::exists(file));
}

TEST_CASE("a file that cannot be read is named with the cause") {
  const Scratch scratch;
  CHECK_THROWS_WITH(read_file(scratch / "absent"), ContainsSubstring("absent: No such file"));
  CHECK_THROWS_WITH(read_file(scratch.path()), ContainsSubstring("Is a directory"));
  CHECK_THROWS_AS(read_file(scratch.write("large", "12345"), 4), InputError);
}

TEST_CASE("a leading tilde is the home folder") {
  setenv("HOME", "/home/someone", 1);
  CHECK(expand_home("~/images") == "/home/someone/images");
  CHECK(expand_home("~") == "/home/someone");
  CHECK(expand_home("a/~/b") == "a/~/b");
  CHECK(expand_home("~no such user/b") == "~no such user/b");
}

TEST_CASE("the hash is XXH3 however the bytes are cut") {
  CHECK(hash("") == 0x2d06800538d394c2);
  Hasher chunks;
  chunks.add("swapped ");
  chunks.add("prediction");
  CHECK(chunks.value() == hash("swapped prediction"));
}

}  // namespace swav::test
