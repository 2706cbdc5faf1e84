#include "formats/safetensors.h"

#include "base/hash.h"
#include "checkpoint/format.h"
#include "tests/formats/file_images.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {

// A whole file, or a bare header, whose length and checksum mutation need not keep right.
void parse(std::string_view input) {
  if (!input.starts_with('{')) {
    formats::SafetensorsFile(as_file(input)).read_all();
    return;
  }
  auto header = formats::Header::parse(input);
  require(formats::Header::parse(header.json()).json() == header.json(),
          "a header reads back as itself");
  header.metadata.erase("swav.header_checksum");
  const std::string checksum = fmt::format("{:016x}", hash(header.json()));
  header.metadata["swav.header_checksum"] = checksum;
  checkpoint::read_contents(header, "input");
}

std::vector<std::string> seeds() {
  const std::string header =
      R"({"__metadata__":{"swav.checkpoint":"1","swav.step":"4","swav.config":"a: %C3%A9",)"
      R"("swav.model_tensors":"a b"},"a":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]},)"
      R"("b":{"dtype":"BF16","shape":[],"data_offsets":[8,10]},)"
      R"("c":{"dtype":"I64","shape":[0,3],"data_offsets":[10,10]}})";
  return {header, test::safetensors_image(header, "0123456789")};
}

}  // namespace swav::fuzz
