// From what the user names to a file's tensors.

#include "base/text.h"
#include "checkpoint/checkpoint.h"
#include "config/node.h"
#include "formats/pytorch_file.h"
#include "hub/hub.h"
#include "weights/card.h"
#include "weights/origin.h"
#include "weights/weights.h"

namespace swav::weights {
namespace {

using checkpoint::Checkpoint;

Weights weights_of(const Checkpoint& checkpoint) {
  Weights weights{checkpoint.path(), checkpoint.model_tensors(), checkpoint.info().metadata,
                  checkpoint.info().config};
  const config::Node run = config::parse_yaml(*weights.config, weights.file.string());
  if (const config::Node* start = run.value_at("model.init"))
    initial_weights_key.set(weights.metadata, percent_encode(start->text));
  weights.working_directory =
      percent_decode(keys::working_directory.in(weights.metadata).value_or(""));
  weights.metadata.erase(keys::working_directory.name);
  if (const std::optional<std::string> network = keys::network.in(weights.metadata)) {
    for (auto& [name, tensor] : checkpoint.tensors_under(*network + '.'))
      weights.tensors[name] = tensor;
    weights.metadata.erase(keys::network.name);
  }
  return weights;
}

Weights read_any(const fs::path& source) {
  if (std::error_code unreadable; fs::is_directory(source, unreadable)) {
    for (const char* saved : hub_files) {
      if (!fs::exists(source / "checkpoints", unreadable) &&
          fs::is_regular_file(source / saved, unreadable))
        return read_any(source / saved);
    }
    return weights_of(Checkpoint::best_or_latest(source));
  }
  const formats::UntrustedFile input(source);
  if (formats::is_pytorch_file(input))
    return {source, formats::read_pytorch_file(input), formats::read_pytorch_metadata(input)};
  if (input.size() <= 8 || input.explain([&] { return input.read(8, 1); }) != "{") {
    throw InputError(
        "{} is neither a safetensors file nor a zip or legacy file from torch.save; check that the "
        "download is whole, or save the model's state_dict() with a current PyTorch",
        source.string());
  }
  const formats::SafetensorsFile file(source);
  if (checkpoint::is_checkpoint(file.header())) return weights_of(Checkpoint::open(source));
  return {source, file.read_all(), file.header().metadata};
}

}  // namespace

bool is_on_hub(const fs::path& source) {
  std::error_code absent;
  return hub::is_name(source.native()) && !fs::exists(source, absent);
}

Weights read_file_of(const fs::path& source) {
  std::optional<std::string> wanted;
  std::string file = source;
  std::error_code absent;
  if (const size_t mark = file.rfind('#'); mark != std::string::npos && !fs::exists(file, absent) &&
                                           fs::exists(file.substr(0, mark), absent)) {
    wanted = file.substr(mark + 1);
    file.resize(mark);
  }
  const hub::Snapshot place = is_on_hub(file) ? hub::fetch(file) : hub::Snapshot{file, source};
  Weights weights = read_any(place.folder);
  weights.source = place.name;
  weights.wanted = wanted;
  if (is_on_hub(file)) initial_weights_key.set(weights.metadata, percent_encode(weights.source));
  return weights;
}

}  // namespace swav::weights
