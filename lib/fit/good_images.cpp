#include "fit/good_images.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/url.h"
#include "dataset/splits.h"
#include "eval/groups/overlap.h"
#include "tasks/anomaly/truth.h"

namespace swav::commands {
namespace {

dataset::ImageSet only_normal(const dataset::ImageSet& all, const std::string& given,
                              std::string& name) {
  std::optional<dataset::ImageSet> labelled;
  try {
    labelled = dataset::ImageSet::open_partly_labelled(all.source());
  } catch (const InputError&) {
    if (!given.empty()) throw;
    return all;
  }
  std::vector<int64_t> kept;
  for (int64_t image = 0; image < labelled->size(); ++image) {
    const std::string& own = labelled->classes()[labelled->label(image)];
    if (given.empty() ? !tasks::names_normal_class(own) : fold(own) != fold(given)) continue;
    kept.push_back(image);
    name = own;
  }
  if (kept.empty() && !given.empty())
    throw InputError("{} has no class `{}`; check --normal", all.source().string(), given);
  if (kept.empty()) return all;
  if (std::ssize(kept) < all.size())
    log::info("learning from the {} labelled `{}`, and leaving out the {} others",
              count_of(std::ssize(kept), "image"), printable(name),
              with_commas(all.size() - std::ssize(kept)));
  return labelled->subset(kept);
}

}  // namespace

GoodImages open_good_images(const FitRequest& request, image::Reading reading) {
  const fs::path source = tasks::mvtec_part(request.images, "train/good");
  std::string name = absolute_path(source / ".").lexically_normal().parent_path().filename();
  const dataset::ImageSet all = dataset::ImageSet::open(source);
  dataset::require_one_split(all);
  const dataset::ImageSet images = only_normal(all, request.normal_class, name);
  reading.most_content_of_empty = 0;  // as in `predict`
  return {images.read_as(reading), name};
}

dataset::ImageSet take_whole_files(const dataset::ImageSet& all, int64_t most) {
  if (all.size() <= most) return all;
  std::vector<int64_t> starts;
  for (int64_t image = 0; image < all.size(); ++image) {
    if (image == 0 || all.file_number(image) != all.file_number(image - 1)) starts.push_back(image);
  }
  const Permutation order(std::ssize(starts), Random(0, Purpose::sampling));
  starts.push_back(all.size());
  std::vector<int64_t> taken;
  int64_t files = 0;
  for (; std::ssize(taken) + starts[order[files] + 1] - starts[order[files]] <= most; ++files) {
    for (int64_t image = starts[order[files]]; image < starts[order[files] + 1]; ++image)
      taken.push_back(image);
  }
  if (files < 2) {
    throw InputError(
        "fit has room for {}, which is not enough for two images of {}; raise --tile, and set "
        "--image-size below it",
        count_of(most, "tile"), all.source().string());
  }
  log::info("taking {} of the {} at random, which is enough for the bank", with_commas(files),
            count_of(std::ssize(starts) - 1, "file"));
  std::ranges::sort(taken);
  return all.subset(taken);
}

// Parts that are made alike and held alike can pass for shots of one object.
std::vector<int64_t> find_objects(const dataset::ImageSet& images) {
  eval::Groups groups = eval::find_groups({images});
  std::map<int64_t, int64_t> sizes;
  for (const int64_t first : groups.firsts) ++sizes[first];
  const int64_t largest = std::ranges::max(sizes | std::views::values);
  if (2 * largest <= images.size() || groups.firsts == groups.certain) return groups.firsts;
  log::warn(
      "{} of the {} share their fine detail, and are taken for different parts of one design; if "
      "they are shots of one part, new parts will raise more false alarms than expected",
      with_commas(largest), count_of(images.size(), "image"));
  return groups.certain;
}

}  // namespace swav::commands
