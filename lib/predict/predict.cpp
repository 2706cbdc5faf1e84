#include "predict/predict.h"

#include <map>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "embed/embed.h"
#include "outputs/gallery.h"
#include "outputs/html.h"
#include "outputs/outputs.h"
#include "outputs/table.h"

namespace swav::commands {
namespace {

constexpr size_t most_predictions_shown = 400;
constexpr size_t most_overlays_shown = 120;

using UsePrediction = std::function<void(int64_t, const eval::Prediction&)>;

std::string pack_prediction(int64_t image, const eval::Prediction& prediction) {
  std::string bytes;
  Json::to_cbor(Json::array({image, prediction.cells, prediction.caption, prediction.certainty,
                             prediction.picture, prediction.json}),
                bytes);
  return bytes;
}

// Rank 0 gets them in order. Without `paths`, a dense head writes no files.
void for_each_prediction(const eval::Extractor& extractor, const dataset::ImageSet& images,
                         std::span<const eval::OutputPaths> paths, const UsePrediction& use) {
  const eval::TaskHead& task = *eval::task_head(extractor.model);
  if (!task.dense()) {
    nn::Pass pass(nn::Mode::evaluate, extractor.hardware.type);
    extractor.stream_to_lead(images, [&](const eval::FeatureBatch& batch) {
      for (size_t row = 0; const eval::Prediction& prediction :
                           task.predict(batch.features.to(extractor.hardware.device), pass))
        use(batch.images[row++], prediction);
    });
    return;
  }
  const eval::DenseHead& head = *task.dense();
  std::string own;
  bool has_any = false;
  const auto look = [&](const eval::DenseImage& image) {
    const eval::Prediction prediction = head.predict_dense(
        extractor.model, image, paths.empty() ? eval::OutputPaths() : paths[image.index]);
    return [&own, bytes = pack_prediction(image.index, prediction)] { own = bytes; };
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

std::string show_tiles(const eval::TaskHead& head, std::span<const html::Tile> shown,
                       const dataset::ImageSet& images) {
  return (head.dense() ? html::legend(head.outputs.classes) : "") + html::tiles(shown, images);
}

const eval::TaskHead& labelled_head(const model::Model& model) {
  if (!eval::task_head(model)) {
    throw InputError(
        "{} has no head that was trained with labels; `swav-train fit` makes one from a few",
        model.file.string());
  }
  if (!model.head->outputs.has_names)
    log::warn("the weights name no classes, so they are numbered from 0");
  return *eval::task_head(model);
}

}  // namespace

std::string show_predictions(const eval::Extractor& extractor, const dataset::ImageSet& images) {
  std::vector<html::Tile> shown;
  for_each_prediction(extractor, images, {},
                      [&](int64_t image, const eval::Prediction& prediction) {
                        shown.push_back({image, prediction.caption, prediction.picture});
                      });
  return show_tiles(*eval::task_head(extractor.model), shown, images);
}

void predict(const PredictRequest& request, const eval::Extractor& extractor) {
  const eval::TaskHead& head = labelled_head(extractor.model);
  const eval::DenseHead* task = head.dense();
  const std::string list_name = task ? task->list_file() : "";
  const dataset::ImageSet images = open_images(request.images, extractor);
  std::vector<eval::OutputPaths> paths;
  if (head.dense()) paths = plan_output_paths(request, images, *task);
  std::optional<Outputs> outputs;
  std::optional<Table> table;
  std::optional<AtomicFile> list;
  extractor.world.on_lead([&] {
    std::vector<fs::path> inputs = {images.source(), request.targets.value_or("")};
    std::vector<std::string> names = {"predictions.csv", "predictions.html"};
    if (!list_name.empty()) names.push_back(list_name);
    for (int64_t image = 0; image < std::ssize(paths); ++image) {
      inputs.push_back(images.file(image));
      std::ranges::move(task->files_for(paths[image]), std::back_inserter(names));
    }
    outputs.emplace(request.folder, inputs).claim(names, header_of(head.columns()));
    table.emplace(request.folder / "predictions.csv", images, head.columns());
    if (!list_name.empty()) list.emplace(request.folder / list_name).write("[");
  });

  std::multimap<double, html::Tile> least_certain;
  int64_t count = 0;
  std::string_view separator = "\n";
  for_each_prediction(
      extractor, images, paths, [&](int64_t image, const eval::Prediction& prediction) {
        table->append(image, prediction.cells);
        if (!prediction.json.empty())
          list->write(fmt::format("{}{}", std::exchange(separator, ",\n"), prediction.json));
        least_certain.emplace(prediction.certainty,
                              html::Tile{image, prediction.caption, prediction.picture});
        if (least_certain.size() > (head.dense() ? most_overlays_shown : most_predictions_shown))
          least_certain.erase(std::prev(least_certain.end()));
        ++count;
      });
  extractor.world.on_lead([&] {
    std::vector<html::Tile> shown;
    for (const auto& [certainty, tile] : least_certain) shown.push_back(tile);
    const std::string caption = fmt::format(
        "{} of {}, the least certain first, by {}. Point at one for its name; predictions.csv has "
        "them all. {}",
        shown.size(), count_of(count, "image"), html::shown_path(extractor.model.file),
        images.reading().false_colour_note());
    write_atomically(request.folder / "predictions.html",
                     html::page("Predictions for " + html::shown_path(request.images),
                                html::note(caption) + show_tiles(head, shown, images)));
    table->commit();
    if (!list) return;
    list->write("\n]\n");
    list->commit();
  });
  log::info("wrote the predictions for {} to {}; see predictions.html", count_of(count, "image"),
            request.folder.string());
}

}  // namespace swav::commands
