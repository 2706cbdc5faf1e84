#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "dataset/image_set.h"

namespace swav::dataset {

// How many images have each length of some side, in pixels.
struct Lengths {
  std::map<int, int64_t> counts;

  // 0 is the least, 0.5 the median and 1 the greatest. 0 if there are none.
  int quantile(double share) const;
};

// Something that several images share, and that a user may not expect.
struct Finding {
  int64_t images = 0;
  int64_t first = 0;
  std::string first_name;
};

// The values of one band, without those that are missing.
struct BandRange {
  double count = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
  double mean = 0;
  double squares = 0;  // of the differences from it

  double stddev() const { return count > 0 ? std::sqrt(squares / count) : 0; }
  void add(const BandRange& other);
};

// What a set's files hold. All but `bytes` and `broken` count only the images that decode.
struct Survey {
  int64_t readable = 0;
  int64_t arrays = 0;  // of those
  int64_t bytes = 0;
  std::map<std::string, int64_t> formats;  // by content
  Lengths widths;                          // when upright
  Lengths heights;
  Lengths short_sides;
  std::vector<Broken> broken;  // in order of index
  int max_bands_dropped = 0;
  Finding dropped_bands;
  Finding dropped_pages;
  Finding dropped_frames;
  Finding dropped_alpha;
  Finding flattened;
  Finding blank;
  std::map<int, int64_t> bands;  // How many images have each count; an ordinary picture has 3.
  std::map<std::string, int64_t> depths;
  // By the count of bands. Ordinary pictures are left out, unless they are read as bands.
  std::map<int, std::vector<BandRange>> ranges;
  int64_t richer = 0;  // images with bands or depth that 8-bit RGB has no room for

  int commonest_bands() const;

  // A sentence for each of those findings, to be shown to the user.
  std::vector<std::string> notes() const;
};

// At most `count` of the images, in their order, and the same ones every time.
ImageSet sample(const ImageSet& images, int64_t count);

// Decodes every image; for a quick estimate, give it a sample(). `progress` is told how many are
// done, on the calling thread.
Survey survey(const ImageSet& images, int threads, const Progress& progress = {});

// The reading with the count of bands and their statistics, where it has none, from a fixed sample.
// Throws InputError if that has no readable image, or lacks a band.
image::Reading measure_bands(const ImageSet& images, image::Reading reading);

// RGB that takes files with any bands and pages, for looking at a set that no model is to see.
image::Reading lenient_reading(int tile = 0);

// Throws InputError if no image of a sample decodes.
void require_readable(const ImageSet& images);

}  // namespace swav::dataset
