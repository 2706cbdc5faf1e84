#include "tools/embed.h"

#include <ATen/ops/cat.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/npy_file.h"
#include "tools/table.h"

namespace swav::tools {
namespace {

Prediction predict(const model::Head& head, const at::Tensor& features, model::Pass& pass) {
  std::vector<at::Tensor> classes;
  std::vector<at::Tensor> probabilities;
  for (const at::Tensor& piece : features.split(head.images_at_once())) {
    std::tie(probabilities.emplace_back(), classes.emplace_back()) =
        head.scores(piece, pass).softmax(1).max(1);
  }
  return {at::cat(classes).cpu(), at::cat(probabilities).cpu()};
}

}  // namespace

dataset::ImageSet open_images(const fs::path& source, const dist::World& world) {
  dataset::ImageSet images = dataset::ImageSet::open(source);
  world.require_same("image list", std::to_string(images.fingerprint()));
  for (const std::string& note : images.notes()) log::warn("{}", note);
  return images;
}

void embed(const eval::Extractor& extractor, const dataset::ImageSet& images,
           const fs::path& folder, bool with_head) {
  const model::Head* head = extractor.model.head.get();
  if (with_head && (!head || head->outputs.embedding == 0))
    throw InputError("these weights have no projection head; leave out --with-head");
  const int64_t columns =
      with_head ? head->outputs.embedding : extractor.model.backbone->features();
  Table::Columns extra = Table::Columns::none;
  if (head && head->outputs.clusters > 0) extra = Table::Columns::clusters;
  if (head && !head->outputs.classes.empty()) extra = Table::Columns::classes;
  const fs::path matrix_path = folder / "features.npy";
  const fs::path table_path = folder / "images.csv";
  std::optional<formats::NpyFile> matrix;
  std::optional<Table> table;
  extractor.world.on_lead([&] {
    make_folder(folder);
    matrix.emplace(matrix_path, columns);
    table.emplace(table_path, images, extra);
  });
  int64_t rows = 0;
  model::Pass pass(model::Mode::evaluate, extractor.hardware.type);
  extractor.stream_to_lead(images, [&](const eval::FeatureBatch& batch) {
    const at::Tensor features = batch.features.to(extractor.hardware.device);
    matrix->append(with_head ? head->embed(features, pass).cpu() : batch.features);
    if (extra == Table::Columns::classes) {
      table->append(batch.images, predict(*head, features, pass), head->outputs.classes);
    } else if (extra == Table::Columns::clusters) {
      table->append(batch.images, assign(extractor, features));
    } else {
      table->append(batch.images);
    }
    rows += std::ssize(batch.images);
  });
  extractor.world.on_lead([&] {
    fs::remove(table_path);  // so that a kill never pairs an old table with new features
    matrix->commit();
    table->commit();
  });
  log::info("wrote {} features for each of {} to {}, and their paths to {}", columns,
            count_of(rows, "image"), matrix_path.string(), table_path.string());
}

}  // namespace swav::tools
