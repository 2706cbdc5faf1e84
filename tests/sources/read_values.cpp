// usage: read-values IMAGES FOLDER
// Writes each image's true values to FOLDER/N as float32, and prints their names and shapes.

#include <iostream>

#include <nlohmann/json.hpp>

#include "dataset/reader.h"

int main(int count, char** arguments) try {
  using namespace swav;
  if (count != 3) throw InputError("usage: read-values IMAGES FOLDER");
  const dataset::ImageSet images = dataset::ImageSet::open(arguments[1]);
  dataset::ImageReader reader(images);
  nlohmann::json all = nlohmann::json::array();
  for (int64_t image = 0; image < images.size(); ++image) {
    nlohmann::json& own = all.emplace_back(nlohmann::json{{"name", images.name(image)}});
    try {
      const image::Raster& raster = reader.raster(image);
      own["shape"] = {raster.height, raster.width, raster.bands};
      write_atomically(
          fs::path(arguments[2]) / std::to_string(image),
          {reinterpret_cast<const char*>(raster.values.data()), 4 * raster.values.size()});
    } catch (const image::BrokenImage& error) {
      own["error"] = error.what();
    }
  }
  std::cout << all << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
