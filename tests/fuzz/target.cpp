#include "tests/fuzz/target.h"

#include <stdexcept>

#include "base/error.h"
#include "tests/support/scratch.h"

namespace swav::fuzz {

fs::path as_file(std::string_view input, std::string_view name) {
  static const test::Scratch scratch;
  fs::remove(scratch / name);  // Some file systems flush a file that is truncated and rewritten.
  return scratch.write(name, input);
}

void require(bool condition, const char* promise) {
  if (!condition) throw std::logic_error(promise);
}

}  // namespace swav::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    swav::fuzz::parse({reinterpret_cast<const char*>(data), size});
  } catch (const swav::InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is correct
  }
  return 0;
}
