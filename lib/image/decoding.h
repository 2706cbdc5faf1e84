#pragma once

#include <vector>

namespace swav::image {

// The choices that are made in reading a file's samples: see docs/reference/inputs.md.
struct Decoding {
  enum class Alpha { flatten, drop };
  enum class ExtraBands { refuse, drop };

  // The 16-bit or float values that become black and white. Empty until a set has been measured.
  std::vector<double> value_range;
  bool scales_each_image = false;  // while there is no such range
  Alpha alpha = Alpha::flatten;
  ExtraBands extra_bands = ExtraBands::refuse;
  bool applies_scale = true;  // that a file declares for its samples

  bool is_scaled_alone() const { return scales_each_image && value_range.empty(); }
};

}  // namespace swav::image
