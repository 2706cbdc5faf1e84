#include "embed/search.h"

#include <cmath>

#include <ATen/ops/cat.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "dataset/reader.h"
#include "embed/embed.h"
#include "embed/feature_cache.h"
#include "outputs/table.h"

namespace swav::commands {
namespace {

// A file, or else an image by the name that the set or the outputs have for it.
dataset::ImageSet open_query(const fs::path& like, const dataset::ImageSet& images) {
  if (std::error_code absent; !fs::exists(like, absent)) {
    const size_t mark = std::min(like.native().rfind('#'), like.native().size());
    const std::string position = like.native().substr(mark);
    for (int64_t image = 0; image < images.size(); ++image) {
      if (images.name(image) == like || path_of(images, image) == like ||
          (!position.empty() && images.position(image) == position &&
           fs::equivalent(images.file(image), like.native().substr(0, mark), absent)))
        return images.subset(std::array{image});
    }
    throw InputError("--like {} is no file, and no image of {}; check the path", like.string(),
                     images.source().string());
  }
  image::Reading whole = images.reading();
  whole.tile = 0;
  dataset::ImageSet query = dataset::ImageSet::open(like).read_as(whole);
  if (query.size() > 1)
    throw InputError("--like {} holds {}; name one", like.string(),
                     count_of(query.size(), "image"));
  try {
    dataset::ImageReader{query}(0);
  } catch (const image::BrokenImage& error) {
    throw InputError("--like {} cannot be read: {}", like.string(), error.what());
  }
  return query;
}

// On the CPU, since the features would take longer to reach a device than to multiply.
at::Tensor cosines_with(const at::Tensor& query, const StoredFeatures& features) {
  const int64_t tile = std::max<int64_t>((1 << 19) / query.size(0), 1);
  std::vector<at::Tensor> cosines;
  for (int64_t first = 0; first < features.size(); first += tile) {
    const at::Tensor rows = features.slice(first, tile);
    cosines.push_back(rows.mv(query).div_(rows.norm(2, {1}).clamp_min_(1e-12)));
  }
  return at::cat(cosines);
}

}  // namespace

std::string search(const SearchRequest& request, const eval::Extractor& extractor) {
  const dataset::ImageSet images = open_images(request.images, extractor);
  const eval::FeatureBatch query = extractor.collect_on_lead(open_query(request.like, images));
  const StoredFeatures features(extractor, images);
  if (!extractor.world.is_lead()) return {};

  const auto [cosines, rows] = cosines_with(nn::unit_length(query.features[0]), features)
                                   .sort(/*stable=*/true, 0, /*descending=*/true);
  Json list = Json::array();
  std::string lines;
  for (int64_t place = 0; place < std::min(request.count, features.size()); ++place) {
    const std::string path =
        path_of(images, features.images()[rows.const_data_ptr<int64_t>()[place]]);
    const double score =
        std::min(std::round(1e6 * cosines.const_data_ptr<float>()[place]) / 1e6, 1.0);
    list.push_back({{"path", path}, {"score", score}});
    lines += fmt::format("{:.4f}\t{}\n", score, printable(path));
  }
  return request.json ? json_text(list) + '\n' : lines;
}

}  // namespace swav::commands
