#include "image/volume.h"

#include <algorithm>

#include "tests/fuzz/target.h"
#include "tests/support/scratch.h"

namespace swav::fuzz {

// NIfTI, a cached slice, and the code around GDCM.
void parse(std::string_view input) try {
  const image::FilePart file{
      .read_file = [&](uint64_t at,
                       std::span<char> into) { return input.copy(into.data(), into.size(), at); },
      .size = input.size()};
  if (!image::describe_volume(file)) {
    image::decode(input);
    return;
  }
  std::vector<std::vector<float>> masks;
  image::decode_slices(input, [&](const image::Raster& slice) {
    image::Raster again;
    image::decode_raster(image::encode_slice(slice), again);
    const auto are_same = [](float a, float b) { return a == b || a != a; };
    require(std::ranges::equal(slice.values, again.values, are_same),
            "a cached slice keeps its values");
    masks.emplace_back(slice.values.size() / slice.bands);
  });
  image::encode_nifti_mask(file, [&](int slice) { return masks.at(slice); });
  if (masks.size() == 1) image::decode(input);
} catch (const image::BrokenImage& error) {
  throw InputError("{}", error.what());
}

std::vector<std::string> seeds() {
  image::Raster slice;
  slice.reshape(3, 2, 1, "int16");
  std::vector<std::string> files = {image::encode_slice(slice)};
  for (const fs::path& path :
       fs::directory_iterator(test::source_dir() / "tests/fixtures/volumes")) {
    if (path.extension() != ".py") files.push_back(read_file(path));
  }
  std::ranges::sort(files);  // A folder's order differs between machines.
  return files;
}

}  // namespace swav::fuzz
