#pragma once

#include <span>
#include <string>

#include <ATen/core/Tensor.h>

#include "dataset/image_set.h"

// Parts of a page that show images. They throw Interrupted on a stop signal.
namespace swav::html {

// An image's thumbnail as an element, with any `attributes`. Empty if it has broken since it was
// read.
std::string picture(const dataset::ImageSet& images, int64_t image, int side = 96,
                    std::string_view attributes = "");

// A card with a line of thumbnails. `title` is HTML, and `kind` a class of the page's style.
std::string strip(std::string_view title, std::string_view kind, std::span<const int64_t> shown,
                  const dataset::ImageSet& images);

struct Tile {
  int64_t image;
  std::string caption;
  std::string overlay;  // a JPEG to show in its place
  std::string truth;    // another to show beside that
  // The files with those two at their full size, by their paths from the page.
  std::string overlay_file;
  std::string truth_file;
};

// The colours that overlays give these classes.
std::string legend(std::span<const std::string> classes);

// The scale of heat maps, with a text for each end and for the middle.
std::string heat_legend(const std::array<std::string, 3>& marks);

std::string tiles(std::span<const Tile> shown, const dataset::ImageSet& images, int side = 96);

struct Group {
  int64_t cluster;
  std::vector<int64_t> images;  // the most typical first
};

// The sizes of `groups`, then the `typical` images of at most `most_groups` of them.
std::string gallery(std::span<const Group> groups, const dataset::ImageSet& images,
                    size_t most_groups, size_t typical);

// A few of `shown` beside the others that are nearest by `points`: one row for each, of unit
// length.
std::string neighbours(const at::Tensor& points, std::span<const int64_t> shown,
                       const dataset::ImageSet& images);

// The page of `swav-train cluster`.
std::string gallery_page(std::span<const Group> groups, const dataset::ImageSet& images);

}  // namespace swav::html
