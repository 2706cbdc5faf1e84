#include "embed/embed.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/survey.h"
#include "embed/cluster.h"
#include "embed/feature_cache.h"
#include "eval/task_head.h"
#include "formats/npy_file.h"
#include "outputs/outputs.h"

namespace swav::commands {

namespace {

dataset::ImageSet open_source(const fs::path& source) {
  std::error_code absent;
  if (!fs::exists(source / "features.npy", absent) || !fs::exists(source / "images.csv", absent))
    return dataset::ImageSet::open(source);
  try {
    dataset::ImageSet own = dataset::ImageSet::open(source);
    if (own.size() > 1 || own.name(0) != "features.npy") return own;
  } catch (const InputError&) {
    log::info("taking the images that {} lists", (source / "images.csv").string());
  }
  return dataset::ImageSet::open(source / "images.csv");
}

}  // namespace

void check_images(const dataset::ImageSet& images, const dist::World& world) {
  world.require_same("image list", std::to_string(images.fingerprint()));
  world.require_same("value range", fmt::to_string(images.reading().decoding.value_range));
  for (const std::string& note : images.notes()) log::warn("{}", note);
  dataset::require_readable(images);
  for (const std::string& note : dataset::survey(dataset::sample(images, 8), 1).notes())
    log::warn("in a sample of the images: {}", note);
}

dataset::ImageSet open_images(const fs::path& source, const eval::Extractor& extractor,
                              const std::optional<image::Reading>& other_reading) {
  image::Reading reading = other_reading.value_or(extractor.model.spec.reading);
  reading.most_content_of_empty = 0;  // A lone cell teaches little, but still needs a prediction.
  dataset::ImageSet images = open_source(source).read_as(reading);
  check_images(images, extractor.world);
  return images;
}

void embed(const EmbedRequest& request, const eval::Extractor& extractor) {
  const dataset::ImageSet images = open_images(request.images, extractor);
  const model::Head* head = extractor.model.head.get();
  if (request.with_head && (!head || head->outputs.embedding == 0))
    throw InputError("these weights have no projection head; leave out --with-head");
  const int64_t columns =
      request.with_head ? head->outputs.embedding : extractor.model.backbone->features();
  const bool has_clusters = head && head->outputs.clusters > 0;
  std::vector<std::string> extra;
  const eval::TaskHead* task = eval::task_head(extractor.model);
  if (task && !task->dense()) extra = task->columns();
  if (has_clusters) extra = Assignment::columns();
  const fs::path matrix_path = request.folder / "features.npy";
  const fs::path table_path = request.folder / "images.csv";
  std::optional<Outputs> outputs;
  std::optional<formats::NpyFile> matrix;
  std::optional<Table> table;
  std::vector<int64_t> stamps;  // From before the images are read, in case they change meanwhile.
  extractor.world.on_lead([&] {
    outputs.emplace(request.folder, std::vector{images.source(), extractor.model.file})
        .claim({table_path.filename(), matrix_path.filename()}, header_of(extra));
    matrix.emplace(matrix_path, columns);
    table.emplace(table_path, images, extra);
    stamps = stamps_of(images);
  });
  int64_t rows = 0;
  nn::Pass pass(nn::Mode::evaluate, extractor.hardware.type);
  const eval::Extractor chosen = extractor.for_head().with_precision_for(images);
  chosen.stream_to_lead(images, [&](const eval::FeatureBatch& batch) {
    const at::Tensor features = batch.features.to(extractor.hardware.device);
    matrix->append(request.with_head ? head->embed(features, pass).tensor().cpu()
                                     : batch.features.slice(1, 0, columns).contiguous());
    if (has_clusters) {
      assign(extractor, features).write(*table, batch.images);
    } else {
      std::vector<eval::Prediction> predictions(batch.images.size());
      if (!extra.empty()) predictions = task->predict(features, pass);
      for (size_t row = 0; row < predictions.size(); ++row)
        table->append(batch.images[row], predictions[row].cells);
    }
    for (const int64_t image : batch.images) stamps[rows++] = stamps[image];
  });
  extractor.world.on_lead([&] {
    fs::remove(table_path);  // so that a kill never pairs an old table with new features
    matrix->commit();
    table->commit();
    if (!request.with_head)
      remember_features(chosen, images, matrix_path, std::span(stamps).first(rows));
  });
  log::info("wrote {} features for each of {} to {}, and their paths to {}", columns,
            count_of(rows, "image"), matrix_path.string(), table_path.string());
}

}  // namespace swav::commands
