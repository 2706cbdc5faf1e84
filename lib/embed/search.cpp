#include "embed/search.h"

#include <cmath>

#include <ATen/ops/cat.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/reader.h"
#include "dataset/sources/storage.h"
#include "embed/embed.h"
#include "embed/feature_cache.h"
#include "outputs/gallery.h"
#include "outputs/html.h"
#include "outputs/outputs.h"
#include "outputs/table.h"

namespace swav::commands {
namespace {

constexpr size_t most_results_shown = 500;
constexpr int result_side = 200;

// A file, or else an image by the name that the set or the outputs have for it.
dataset::ImageSet open_query(const fs::path& like, const dataset::ImageSet& images) {
  if (!dataset::storage::exists(like)) {
    const size_t mark = std::min(like.native().rfind('#'), like.native().size());
    const std::string position = like.native().substr(mark);
    for (int64_t image = 0; image < images.size(); ++image) {
      if (images.name(image) == like || path_of(images, image) == like ||
          (!position.empty() && images.position(image) == position &&
           dataset::storage::is_same_file(images.file(image), like.native().substr(0, mark))))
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
at::Tensor cosines_with(const at::Tensor& query, const eval::Points& features) {
  std::vector<at::Tensor> cosines;
  features.for_each_tile([&](int64_t /*first*/, const at::Tensor& rows) {
    cosines.push_back(rows.mv(query).div_(rows.norm(2, {1}).clamp_min_(1e-12)));
  });
  return at::cat(cosines);
}

std::string results_page(const dataset::ImageSet& query, const dataset::ImageSet& images,
                         std::span<const html::Tile> results, int64_t count) {
  const std::string caption = fmt::format(
      "The {} most similar of {}, with their cosines. {}", with_commas(std::ssize(results)),
      count_of(count, "image"), images.reading().false_colour_note());
  return html::page("Images like " + html::shown_path(query.name(0)),
                    html::picture(query, 0, 2 * result_side) + html::heading("Results", caption) +
                        html::tiles(results, images, result_side));
}

}  // namespace

std::string search(const SearchRequest& request, const eval::Extractor& extractor) {
  const dataset::ImageSet images = open_images(request.images, extractor);
  const dataset::ImageSet query = open_query(request.like, images);
  std::optional<OutputFile> output;
  if (request.page)
    extractor.world.on_lead(
        [&] { output.emplace(*request.page, std::vector{images.source(), request.like}); });
  const StoredFeatures features = features_of(extractor, images);
  const at::Tensor wanted = extractor.collect_on_lead(query).features;
  if (!extractor.world.is_lead()) return {};

  const auto [cosines, rows] = cosines_with(nn::unit_length(wanted[0]), features.points)
                                   .sort(/*stable=*/true, 0, /*descending=*/true);
  Json list = Json::array();
  std::string lines;
  std::vector<html::Tile> shown;
  for (int64_t place = 0; place < std::min(request.count, rows.size(0)); ++place) {
    const int64_t image = features.images[rows.const_data_ptr<int64_t>()[place]];
    const std::string path = path_of(images, image);
    const double score =
        std::min(std::round(1e6 * cosines.const_data_ptr<float>()[place]) / 1e6, 1.0);
    list.push_back({{"path", path}, {"score", score}});
    lines += fmt::format("{:.4f}\t{}\n", score, printable(path));
    if (shown.size() < most_results_shown)
      shown.push_back(
          {image, fmt::format("{:.3f} {}", score, html::shown_path(images.name(image)))});
  }
  if (request.page) {
    write_atomically(*request.page, results_page(query, images, shown, rows.size(0)));
    log::info("wrote {}", request.page->string());
  }
  return request.json ? json_text(list) + '\n' : lines;
}

}  // namespace swav::commands
