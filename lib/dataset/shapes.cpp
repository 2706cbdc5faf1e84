#include "dataset/shapes.h"

#include <array>
#include <cmath>
#include <fstream>
#include <numbers>

#include "base/random.h"
#include "image/decode.h"
#include "image/image.h"

namespace swav::dataset {
namespace {

// Each shape fits the unit circle.
struct Shape {
  std::string_view name;
  bool (*covers)(double x, double y);
};

bool in_box(double x, double y, double half_width, double half_height) {
  return std::abs(x) < half_width && std::abs(y) < half_height;
}

constexpr std::array<Shape, 8> shapes = {{
    {"bar", [](double x, double y) { return in_box(x, y, 0.97, 0.22); }},
    {"cross",
     [](double x, double y) { return in_box(x, y, 0.97, 0.2) || in_box(x, y, 0.2, 0.97); }},
    {"disc", [](double x, double y) { return x * x + y * y < 0.85; }},
    {"dots", [](double x, double y) { return std::pow(std::abs(x) - 0.6, 2) + y * y < 0.15; }},
    {"frame",
     [](double x, double y) { return in_box(x, y, 0.72, 0.72) && !in_box(x, y, 0.5, 0.5); }},
    {"ring", [](double x, double y) { return x * x + y * y < 1 && x * x + y * y > 0.4; }},
    {"stripes",
     [](double x, double y) {
       return in_box(x, y, 0.7, 0.7) && !in_box(std::abs(x) - 0.29, y, 0.15, 1);
     }},
    {"triangle",
     [](double x, double y) { return y > -0.5 && y < 1 - std::numbers::sqrt3 * std::abs(x); }},
}};

using Color = std::array<double, 3>;

Color draw_color(Random& random, double darkest, double brightest) {
  Color color{};
  for (double& level : color) level = random.uniform(darkest, brightest);
  return color;
}

// Place, size and colour vary more than outlines do, so an untrained network is often misled.
image::Image draw(const Shape& shape, int size, Random random) {
  const Color background = draw_color(random, 0, 40);
  const Color ink = draw_color(random, 60, 255);
  const double radius = random.uniform(0.24, 0.42) * size;
  const double center_x = random.uniform(0.33, 0.67) * size;
  const double center_y = random.uniform(0.33, 0.67) * size;
  const double angle = random.uniform(0, 2 * std::numbers::pi);
  const double cos = std::cos(angle) / radius;
  const double sin = std::sin(angle) / radius;
  const auto coverage = [&](int column, int row) {
    double share = 0;
    for (const double x : {column + 0.25 - center_x, column + 0.75 - center_x}) {
      for (const double y : {row + 0.25 - center_y, row + 0.75 - center_y}) {
        if (shape.covers(cos * x + sin * y, cos * y - sin * x)) share += 0.25;
      }
    }
    return share;
  };

  image::Image image;
  image.reshape(size, size);
  for (int pixel = 0; pixel < size * size; ++pixel) {
    const double share = coverage(pixel % size, pixel / size);
    for (int c = 0; c < 3; ++c) {
      image.pixels[3 * pixel + c] = static_cast<uint8_t>(std::lerp(background[c], ink[c], share));
    }
  }
  return image;
}

void write_split(const fs::path& folder, int64_t count, const ShapeSet& set, uint64_t split) {
  for (const Shape& shape : shapes) make_folder(folder / shape.name);
  for (int64_t i = 0; i < count; ++i) {
    const Shape& shape = shapes[i % shapes.size()];
    const Random random(set.seed, Purpose::generated_images, {split, static_cast<uint64_t>(i)});
    // Not atomic: flushing thousands of files takes long, and they can be made again.
    const fs::path path = folder / shape.name / fmt::format("{:05}.png", i);
    const std::string bytes = image::encode(draw(shape, set.size, random), ".png");
    // A killed command leaves a part of the same bytes.
    if (fs::exists(path) && !bytes.starts_with(read_file(path)) &&
        image::decode(read_file(path)).pixels != image::decode(bytes).pixels)
      throw InputError("{} exists, and is another image; choose another output", path.string());
    std::ofstream file(path, std::ios::binary);
    file << bytes << std::flush;
    if (!file) throw_write_error(path, errno);
  }
}

}  // namespace

void write_shapes(const fs::path& folder, const ShapeSet& set) {
  write_split(folder / "train", set.train, set, 0);
  write_split(folder / "test", set.test, set, 1);
}

}  // namespace swav::dataset
