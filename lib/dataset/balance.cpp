#include "dataset/balance.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace swav::dataset {

ImageSet balanced_share(const ImageSet& images, double share, uint64_t seed) {
  if (share == 1) return images;
  const int64_t classes = std::ssize(images.classes());
  std::vector<int64_t> wanted(classes,
                              std::max<int64_t>(std::llround(share * images.size() / classes), 1));
  const Permutation order(images.size(), Random(seed, Purpose::sampling));
  std::vector<int64_t> chosen;
  for (int64_t position = 0; position < images.size(); ++position) {
    const int64_t image = order[position];
    if (wanted[images.label(image)]-- > 0) chosen.push_back(image);
  }
  std::ranges::sort(chosen);
  return images.subset(chosen);
}

}  // namespace swav::dataset
