#include "base/log.h"
#include "base/text.h"
#include "export/export.h"
#include "outputs/outputs.h"

namespace swav::commands {
namespace {

// Adds what was inferred from the tensors, and the user's overrides.
void complete_metadata(formats::Metadata& metadata, const model::Spec& spec,
                       const model::Overrides& overrides) {
  const model::Family& family = *spec.options.family;
  metadata.try_emplace("arch", spec.options.arch);
  for (const std::string& key : family.keys) {
    if (!std::ranges::count(family.unseen_keys, key))
      metadata.try_emplace(key, spec.config.value("model." + key));
  }
  for (const auto& [key, yaml] : overrides) metadata[key] = yaml;
  for (const auto& [key, yaml] : spec.input_metadata()) metadata[key] = yaml;
  metadata.erase(weights::keys::stretch.name);
  if (overrides.contains("image_size")) metadata.erase(weights::keys::resize.name);
  if (!spec.view.is_whole()) weights::keys::resize.set(metadata, spec.view.resize);
}

}  // namespace

void export_tensors(weights::Weights weights, const model::Model& model,
                    const model::Overrides& overrides, const fs::path& path,
                    weights::Library library) {
  const OutputFile claimed(path, {weights.file});
  const std::string extension = lowercase(path.extension().string());
  if (extension != ".safetensors" && extension != ".pth" && extension != ".pt")
    throw InputError(
        "cannot tell a format from {}; end it in .safetensors, .pth or .onnx, or add --hub for a "
        "folder",
        path.string());

  formats::Tensors chosen = weights.tensors;
  std::erase_if(chosen, [&](const auto& named) { return !model.state.find(named.first); });
  const size_t count = chosen.size();
  if (const auto name_for = model.spec.options.family->naming.name_for) {
    chosen = name_for(library, std::move(chosen), model.spec.metadata());
  } else if (library != weights::Library::timm) {
    throw InputError("{} holds a {}, which is exported under timm's names alone; leave out --names",
                     weights.file.string(), weights.family);
  }
  complete_metadata(weights.metadata, model.spec, overrides);
  weights::write_weights(path, chosen, weights.metadata);
  log::info("wrote {} of {} in {} to {}", count, count_of(std::ssize(weights.tensors), "tensor"),
            weights.file.string(), path.string());
}

}  // namespace swav::commands
