#include "features/embed.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "features/pass.h"
#include "features/table.h"
#include "formats/npy_file.h"

namespace swav::features {

void embed(const Trained& model, const eval::Extractor& extractor, const dataset::ImageSet& images,
           const fs::path& folder, bool with_head) {
  if (with_head && model.embedding_size() == 0)
    throw InputError("these weights have no projection head; leave out --with-head");
  const int64_t columns =
      with_head ? model.embedding_size() : extractor.encoder.backbone.features();
  Table::Columns extra = Table::Columns::none;
  if (model.prototype_count() > 0) extra = Table::Columns::clusters;
  if (model.task()) extra = Table::Columns::classes;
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
  stream_to_lead(extractor, images, [&](const eval::FeatureBatch& batch) {
    matrix->append(with_head ? model.project(batch.features).cpu() : batch.features);
    if (extra == Table::Columns::classes) {
      table->append(batch.images, model.predict(batch.features), model.classifier().classes);
    } else if (extra == Table::Columns::clusters) {
      table->append(batch.images, model.assign(batch.features));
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

}  // namespace swav::features
