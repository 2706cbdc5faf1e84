#include "tools/predict.h"

#include <map>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "tools/embed.h"
#include "tools/outlets.h"
#include "tools/outputs.h"
#include "tools/report/gallery.h"
#include "tools/report/html.h"
#include "tools/table.h"

namespace swav::tools {
namespace {

constexpr size_t most_predictions_shown = 400;
constexpr size_t most_overlays_shown = 120;

using UsePrediction = std::function<void(int64_t, const model::Prediction&)>;

std::string pack_prediction(int64_t image, const model::Prediction& said) {
  std::string bytes;
  Json::to_cbor(
      Json::array({image, said.cells, said.caption, said.certainty, said.picture, said.json}),
      bytes);
  return bytes;
}

// Rank 0 gets them in order. Without `outlets`, a dense head writes no files.
void for_each_prediction(const eval::Extractor& extractor, const dataset::ImageSet& images,
                         std::span<const methods::Outlet> outlets, const UsePrediction& use) {
  if (!extractor.model.head->is_dense()) {
    model::Pass pass(model::Mode::evaluate, extractor.hardware.type);
    extractor.stream_to_lead(images, [&](const eval::FeatureBatch& batch) {
      for (size_t row = 0; const model::Prediction& said : extractor.model.head->predict(
                               batch.features.to(extractor.hardware.device), pass))
        use(batch.images[row++], said);
    });
    return;
  }
  const auto& head = dynamic_cast<const methods::DenseHead&>(*extractor.model.head);
  std::string own;
  bool has_any = false;
  const auto look = [&](const eval::DenseImage& image) {
    const model::Prediction said = head.predict_dense(
        extractor.model, image, outlets.empty() ? methods::Outlet() : outlets[image.index]);
    return [&own, bytes = pack_prediction(image.index, said)] { own = bytes; };
  };
  eval::for_each_dense(extractor, head, images, look, [&] {
    for (const std::string& bytes : extractor.world.gather_text(std::exchange(own, ""))) {
      has_any = has_any || !bytes.empty();
      if (bytes.empty() || !extractor.world.is_lead()) continue;
      const Json all = Json::from_cbor(bytes);
      use(all[0], {all[1], all[2], all[3], all[4], all[5]});
    }
  });
  if (!has_any) throw InputError("no image in {} is readable", images.source().string());
}

std::string show_tiles(const model::Head& head, std::span<const report::Tile> shown,
                       const dataset::ImageSet& images) {
  return (head.is_dense() ? report::legend(head.outputs.classes) : "") +
         report::tiles(shown, images);
}

const model::Head& labelled_head(const model::Model& model) {
  if (!model.head || model.head->columns().empty()) {
    throw InputError(
        "{} has no head that was trained with labels; `swav-train fit` makes one from a few",
        model.file.string());
  }
  if (!model.head->outputs.has_names)
    log::warn("the weights name no classes, so they are numbered from 0");
  return *model.head;
}

}  // namespace

std::string show_predictions(const eval::Extractor& extractor, const dataset::ImageSet& images) {
  std::vector<report::Tile> shown;
  for_each_prediction(extractor, images, {}, [&](int64_t image, const model::Prediction& said) {
    shown.push_back({image, said.caption, said.picture});
  });
  return show_tiles(*extractor.model.head, shown, images);
}

void predict(const PredictRequest& request, const eval::Extractor& extractor) {
  const model::Head& head = labelled_head(extractor.model);
  const auto* task = dynamic_cast<const methods::DenseHead*>(&head);
  const std::string list_name = task ? task->list_file() : "";
  const dataset::ImageSet images = open_images(request.images, extractor);
  std::vector<methods::Outlet> outlets;
  if (head.is_dense()) outlets = plan_outlets(request, images, *task);
  std::optional<Outputs> outputs;
  std::optional<Table> table;
  std::optional<AtomicFile> list;
  extractor.world.on_lead([&] {
    std::vector<fs::path> inputs = {images.source(), request.targets.value_or("")};
    std::vector<std::string> names = {"predictions.csv", "predictions.html"};
    if (!list_name.empty()) names.push_back(list_name);
    for (int64_t image = 0; image < std::ssize(outlets); ++image) {
      inputs.push_back(images.file(image));
      std::ranges::move(task->files_for(outlets[image]), std::back_inserter(names));
    }
    outputs.emplace(request.folder, inputs).claim(names, header_of(head.columns()));
    table.emplace(request.folder / "predictions.csv", images, head.columns());
    if (!list_name.empty()) list.emplace(request.folder / list_name).write("[");
  });

  std::multimap<double, report::Tile> least_certain;
  int64_t count = 0;
  std::string_view separator = "\n";
  for_each_prediction(
      extractor, images, outlets, [&](int64_t image, const model::Prediction& said) {
        table->append(image, said.cells);
        if (!said.json.empty())
          list->write(fmt::format("{}{}", std::exchange(separator, ",\n"), said.json));
        least_certain.emplace(said.certainty, report::Tile{image, said.caption, said.picture});
        if (least_certain.size() > (head.is_dense() ? most_overlays_shown : most_predictions_shown))
          least_certain.erase(std::prev(least_certain.end()));
        ++count;
      });
  extractor.world.on_lead([&] {
    std::vector<report::Tile> shown;
    for (const auto& [certainty, tile] : least_certain) shown.push_back(tile);
    const std::string caption = fmt::format(
        "{} of {}, the least certain first, by {}. Point at one for its name; predictions.csv has "
        "them all. {}",
        shown.size(), count_of(count, "image"), report::shown_path(extractor.model.file),
        images.reading().describe_colours());
    write_atomically(request.folder / "predictions.html",
                     report::page("Predictions for " + report::shown_path(request.images),
                                  report::note(caption) + show_tiles(head, shown, images)));
    table->commit();
    if (!list) return;
    list->write("\n]\n");
    list->commit();
  });
  log::info("wrote the predictions for {} to {}; see predictions.html", count_of(count, "image"),
            request.folder.string());
}

}  // namespace swav::tools
