#include "formats/pytorch_file.h"

#include "tests/formats/file_images.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {

// The zip and pickle readers, and the tensors that they describe.
void parse(std::string_view input) {
  for (const auto& [name, tensor] : read_pytorch_file(formats::UntrustedFile(as_file(input)))) {
    // LibTorch is not built with the sanitizer, so it would copy from a bad address unnoticed.
    int64_t last = tensor.storage_offset();
    for (int64_t dim = 0; dim < tensor.dim(); ++dim)
      last += (tensor.size(dim) - 1) * tensor.stride(dim);
    require(tensor.numel() == 0 ||
                static_cast<size_t>(last) * tensor.itemsize() < tensor.storage().nbytes(),
            "a tensor lies within its storage");
    formats::compact_copy(tensor);
  }
  read_pytorch_metadata(formats::UntrustedFile(as_file(input)));
}

std::vector<std::string> seeds() {
  using namespace test::pickled;
  const std::vector<float> storage = {0, 1, 2, 3, 4, 5};
  const std::string bare =
      state_dict(text("a") + tensor(0, {3, 2}, {1, 3}) + text("b") +
                 "ctorch._utils\n_rebuild_parameter\n(" + tensor(5, {}, {}) + "\x88}tR");
  const std::string wrapped = "}\x94(" + text("args") + text("argparse") + text("Namespace") +
                              "\x93)\x81]G12345678ab" + text("state_dict") + bare + "u";
  const std::string python2 =
      "ccollections\nOrderedDict\n]](U\1w" + tensor(1, {2}, {2}) + "ea\x85R";
  return {test::zip_image(bare, storage), test::zip_image(wrapped, storage, /*wide=*/true),
          test::legacy_image(wrapped, storage), test::legacy_image(python2, storage)};
}

}  // namespace swav::fuzz
