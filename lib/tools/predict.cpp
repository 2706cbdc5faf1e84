#include "tools/predict.h"

#include <map>

#include "base/log.h"
#include "base/text.h"
#include "tools/embed.h"
#include "tools/report/gallery.h"
#include "tools/report/html.h"
#include "tools/table.h"

namespace swav::tools {
namespace {

constexpr size_t most_predictions_shown = 400;

}  // namespace

void predict(const eval::Extractor& extractor, const fs::path& source, const fs::path& folder) {
  const model::Head* head = extractor.model.head.get();
  if (!head || head->columns().empty()) {
    throw InputError(
        "{} has no head that was trained with labels; `swav-train fit` makes one from a few, and "
        "`export --with-head` keeps one",
        extractor.model.file.string());
  }
  if (!head->outputs.has_names)
    log::warn("the weights name no classes, so they are numbered from 0");
  const dataset::ImageSet images = open_images(source, extractor.world);
  std::optional<Table> table;
  extractor.world.on_lead([&] {
    make_folder(folder);
    table.emplace(folder / "predictions.csv", images, head->columns());
  });

  std::multimap<double, report::Tile> least_certain;
  int64_t count = 0;
  model::Pass pass(model::Mode::evaluate, extractor.hardware.type);
  extractor.stream_to_lead(images, [&](const eval::FeatureBatch& batch) {
    for (size_t row = 0; const model::Prediction& said :
                         head->predict(batch.features.to(extractor.hardware.device), pass)) {
      const int64_t image = batch.images[row++];
      table->append(image, said.cells);
      least_certain.emplace(said.certainty, report::Tile{image, said.caption});
      if (least_certain.size() > most_predictions_shown)
        least_certain.erase(std::prev(least_certain.end()));
      ++count;
    }
  });

  extractor.world.on_lead([&] {
    std::vector<report::Tile> shown;
    for (const auto& [certainty, tile] : least_certain) shown.push_back(tile);
    const std::string caption = fmt::format(
        "{} of {}, the least certain first, by {}. Point at one for its name; predictions.csv has "
        "them all.",
        shown.size(), count_of(count, "image"), extractor.model.file.string());
    const std::string body = report::note(caption) + report::tiles(shown, images);
    write_atomically(folder / "predictions.html",
                     report::page("Predictions for " + source.string(), body));
    table->commit();
  });
  log::info("wrote predictions.csv and predictions.html for {} to {}", count_of(count, "image"),
            folder.string());
}

}  // namespace swav::tools
