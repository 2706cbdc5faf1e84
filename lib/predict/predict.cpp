#include "predict/predict.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/listing.h"
#include "embed/embed.h"
#include "outputs/outputs.h"
#include "outputs/table.h"
#include "predict/evidence.h"
#include "predict/page.h"
#include "predict/volume_masks.h"

namespace swav::commands {
namespace {

using UsePrediction = std::function<void(int64_t, const eval::Prediction&)>;

// The ground truth of some of the images that are predicted for.
class GroundTruth {
 public:
  GroundTruth() = default;

  GroundTruth(const PredictRequest& request, const eval::DenseHead& head,
              const dataset::ImageSet& images) {
    if (images.reading().tile > 0) return;
    try {
      known_ = head.find_truth({.images = images.source(),
                                .annotations = request.targets,
                                .reading = images.reading(),
                                .normal_class = request.normal_class});
    } catch (const InputError& error) {
      log::warn("the page shows no ground truth: {}", error.what());
    }
    if (known_ && is_earlier_prediction(request.folder)) known_.reset();
    if (!known_) return;
    // A layout's ground truth may be that of a folder inside the source.
    const auto key = [](const dataset::ImageSet& set, int64_t image) {
      return set.file(image).empty()
                 ? set.name(image)
                 : set.file(image).lexically_normal().string() + set.position(image);
    };
    std::unordered_map<std::string, int64_t> by_name;
    for (int64_t image = 0; image < known_->images.size(); ++image)
      by_name[key(known_->images, image)] = image;
    for (int64_t image = 0; image < images.size(); ++image) {
      if (const auto found = by_name.find(key(images, image)); found != by_name.end())
        places_[image] = found->second;
    }
    if (!empty())
      log::info("{} of {} have ground truth", with_commas(std::ssize(places_)),
                count_of(images.size(), "image"));
  }

  bool empty() const { return places_.empty(); }

  bool has(int64_t image) const { return places_.contains(image); }

  // Beside the image's ground truth, if it has any.
  eval::Prediction predict(const eval::DenseHead& head, const model::Model& model,
                           const eval::DenseImage& image, const eval::OutputPaths& paths) const {
    if (known_ && has(image.index)) {
      const int64_t place = places_.at(image.index);
      try {
        return known_->predict(model, image, paths, place);
      } catch (const image::BrokenImage& error) {
        log::write(log::Level::rank_warning,
                   fmt::format("the page shows no ground truth for {}: {}",
                               known_->images.name(place), error.what()));
      }
    }
    return head.predict_dense(model, image, paths);
  }

 private:
  bool is_earlier_prediction(const fs::path& folder) const {
    if (!known_ || !known_->images.targets()) return false;
    const fs::path within = fs::weakly_canonical(known_->images.targets()->source)
                                .lexically_relative(fs::weakly_canonical(folder / "masks"));
    return !within.empty() && *within.begin() != "..";
  }

  std::optional<eval::Truth> known_;
  std::unordered_map<int64_t, int64_t> places_;
};

std::string pack_prediction(int64_t image, const eval::Prediction& prediction) {
  const auto& [right, wrong, true_count] = prediction.findings;
  std::string bytes;
  Json::to_cbor(Json::array({image, prediction.cells, prediction.caption, prediction.certainty,
                             prediction.picture, prediction.json, prediction.truth, right, wrong,
                             true_count}),
                bytes);
  return bytes;
}

// Rank 0 gets them in order. Without `paths`, a dense head writes no files.
void for_each_prediction(const eval::Extractor& extractor, const eval::TaskHead& task,
                         const dataset::ImageSet& images, std::span<const eval::OutputPaths> paths,
                         const GroundTruth& truth, const UsePrediction& use) {
  if (!task.dense()) {
    nn::Pass pass(nn::Mode::evaluate, extractor.hardware.type);
    extractor.with_fixed_precision().for_head().stream_to_lead(
        images, [&](const eval::FeatureBatch& batch) {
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
    const eval::Prediction prediction = truth.predict(
        head, extractor.model, image, paths.empty() ? eval::OutputPaths() : paths[image.index]);
    return [&own, bytes = pack_prediction(image.index, prediction)] { own = bytes; };
  };
  eval::for_each_dense(extractor, head, images, look, [&] {
    for (const std::string& bytes : extractor.world.gather_text(std::exchange(own, ""))) {
      has_any = has_any || !bytes.empty();
      if (bytes.empty() || !extractor.world.is_lead()) continue;
      const Json all = Json::from_cbor(bytes);
      use(all[0], {all[1], all[2], all[3], all[4], all[5], all[6], {all[7], all[8], all[9]}});
    }
  });
  if (!has_any) throw InputError("no image in {} is readable", images.source().string());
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
  const eval::TaskHead& head = *eval::task_head(extractor.model);
  std::vector<html::Tile> shown;
  for_each_prediction(extractor, head, images, {}, {},
                      [&](int64_t image, const eval::Prediction& prediction) {
                        shown.push_back({image, prediction.caption, prediction.picture});
                      });
  return legend_of(head) + html::tiles(shown, images);
}

void predict(const PredictRequest& request, const eval::Extractor& extractor) {
  const eval::TaskHead& own_head = labelled_head(extractor.model);
  const auto evidence = request.shows_evidence ? with_evidence(extractor.model) : nullptr;
  const eval::TaskHead& head = evidence ? *evidence : own_head;
  const eval::DenseHead* task = head.dense();
  const std::string list_name = task ? task->list_file() : "";
  const dataset::ImageSet images = open_images(request.images, extractor);
  std::vector<eval::OutputPaths> paths;
  if (task) paths = plan_output_paths(request, images, *task);
  const std::vector<VolumeMask> volumes =
      task ? plan_volume_masks(images, *task, paths) : std::vector<VolumeMask>();
  const GroundTruth truth = task ? GroundTruth(request, *task, images) : GroundTruth();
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
      if (truth.has(image)) names.push_back(paths[image].name("truth", ".jpg"));
    }
    for (const VolumeMask& volume : volumes) names.push_back(volume.name);
    outputs.emplace(request.folder, inputs).claim(names, header_of(head.columns()));
    table.emplace(request.folder / "predictions.csv", images, head.columns());
    if (!list_name.empty()) list.emplace(request.folder / list_name).write("[");
  });

  PredictionPage page(head, !truth.empty());
  std::string_view separator = "\n";
  for_each_prediction(
      extractor, head, images, paths, truth,
      [&](int64_t image, const eval::Prediction& prediction) {
        table->append(image, prediction.cells);
        if (!prediction.json.empty())
          list->write(fmt::format("{}{}", std::exchange(separator, ",\n"), prediction.json));
        page.add(image, prediction, task ? &paths[image] : nullptr, truth.has(image));
      });
  extractor.world.on_lead([&] {
    write_atomically(request.folder / "predictions.html",
                     page.html(request.images, extractor.model.file, images));
    table->commit();
    for (const VolumeMask& volume : volumes) write_volume_mask(volume, images, paths);
    if (!list) return;
    list->write("\n]\n");
    list->commit();
  });
  log::info("wrote the predictions for {} to {}; see predictions.html",
            count_of(page.count(), "image"), request.folder.string());
}

}  // namespace swav::commands
