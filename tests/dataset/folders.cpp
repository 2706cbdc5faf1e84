#include "tests/dataset/folders.h"

#include <fmt/ranges.h>

namespace swav::test {

fs::path write_images(const Scratch& scratch, const std::string& folder, int count) {
  for (int i = 0; i < count; ++i) {
    scratch.write(fmt::format("{}/{:03}.png", folder, i), encode(noise(24, 20, i), ".png"));
  }
  return scratch / folder;
}

std::vector<std::string> names_of(const dataset::ImageSet& images) {
  std::vector<std::string> names(images.size());
  for (int64_t i = 0; i < images.size(); ++i) names[i] = images.name(i);
  return names;
}

std::vector<std::string> class_of_each(const dataset::ImageSet& images) {
  std::vector<std::string> names(images.size());
  for (int64_t i = 0; i < images.size(); ++i) names[i] = images.classes().at(images.label(i));
  return names;
}

std::string notes_of(const dataset::ImageSet& images) {
  return fmt::to_string(fmt::join(images.notes(), "\n"));
}

}  // namespace swav::test
