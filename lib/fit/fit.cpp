#include "fit/fit.h"

#include <fmt/ranges.h>

#include "base/log.h"
#include "base/text.h"
#include "eval/groups/overlap.h"
#include "fit/heads.h"
#include "outputs/outputs.h"

namespace swav::commands {
namespace {

void check_name(const fs::path& file) {
  const std::string extension = lowercase(file.extension().string());
  if (std::error_code absent; file.filename().empty() || fs::is_directory(file, absent))
    throw InputError("{} is a folder; name a file, such as classifier.safetensors", file.string());
  if (extension == ".onnx" || extension == ".pth" || extension == ".pt") {
    throw InputError(
        "fit writes a .safetensors file, which can name the classes; `swav-train export` "
        "then makes {} from it",
        file.string());
  }
}

}  // namespace

std::string fit(const FitRequest& request, const eval::Extractor& extractor) {
  const model::Model& model = extractor.model;
  check_name(request.file);
  std::optional<OutputFile> output;
  extractor.world.on_lead([&] {
    output.emplace(request.file,
                   std::vector{model.file, request.images, request.unlabelled.value_or("")});
  });
  FittedHead head = (request.is_for_anomalies ? fit_anomalies : fit_classes)(request, extractor);
  extractor.world.on_lead([&] {
    const dataset::ImageSet& images = head.images.front();
    formats::Metadata metadata = model.backbone_metadata();
    metadata.merge(head.metadata);
    metadata["view"] = head.view.is_whole() ? "whole" : "center";
    weights::keys::image_size.set(metadata, head.view.size);
    metadata.erase(weights::keys::resize.name);
    if (!head.view.is_whole()) weights::keys::resize.set(metadata, head.view.resize);
    metadata["value_range"] = fmt::to_string(images.reading().decoding.value_range);
    const std::string record = eval::record_of(head.images);
    weights::keys::training_record.set(metadata, record);
    eval::remember_source(record, images);
    head.tensors.merge(model.backbone_tensors());
    weights::write_weights(request.file, head.tensors, metadata);
    log::info("wrote {}: {}", request.file.string(), head.summary);
  });
  return head.result;
}

}  // namespace swav::commands
