#include "train/start.h"

#include "base/text.h"
#include "checkpoint/format.h"
#include "config/layers.h"
#include "config/paths.h"
#include "model/spec.h"
#include "train/settings.h"

namespace swav::train {
namespace {

// The values to follow, by key.
model::Facts facts_of(const config::Resolved& resolved, const model::Family& family) {
  model::Facts facts;
  for (const char* key : {"model.arch", "augment.mean", "augment.std"})
    facts[key] = resolved.value(key);
  for (const std::string& key : family.keys) facts["model." + key] = resolved.value("model." + key);
  return facts;
}

std::optional<model::Facts> facts_of_run(const config::Node& config, const fs::path& init) {
  const config::Node* output = config.value_at("output");
  const fs::path run = output ? config::expand_path(output->text, *output) : Settings().output;
  if (std::error_code absent;
      !fs::exists(run / "config.yaml", absent) || checkpoint::saved_steps(run).empty())
    return std::nullopt;
  const Settings earlier = read_settings(config::as_saved(config::load_file(run / "config.yaml")));
  if (earlier.model.init != init) return std::nullopt;
  model::Facts facts = facts_of(earlier.config, *earlier.model.family);
  facts["monitor.knn.start_size"] = earlier.config.value("monitor.knn.start_size");
  return facts;
}

model::Facts facts_of_source(const fs::path& init, const std::string& place) try {
  const model::Spec spec = model::spec_of(model::read_weights(init));
  model::Facts facts = facts_of(spec.config, *spec.options.family);
  // That is how they were trained, not what they are.
  if (facts.contains("model.norm") && facts["model.norm"] == "frozen") facts.erase("model.norm");
  facts["monitor.knn.start_size"] = std::to_string(spec.view.size);
  return facts;
} catch (const InputError& error) {
  throw InputError("{}: model.init: {}", place, error.what());
}

}  // namespace

config::Node follow_init(config::Node config) {
  const config::Node* given = config.value_at("model.init");
  if (!given || given->kind != config::Node::Kind::scalar || given->text.empty()) return config;
  const fs::path init = config::expand_path(given->text, *given);
  const std::string place = given->place;
  const config::Node* arch = config.value_at("model.arch");
  if (arch && lowercase(arch->text).starts_with("resnet") && !model::is_on_hub(init)) return config;

  std::optional<model::Facts> facts = facts_of_run(config, init);
  if (!facts) facts = facts_of_source(init, place);
  // Another architecture has other keys, and loading will say that the weights do not fit it.
  if (arch && lowercase(arch->text) != facts->at("model.arch")) return config;
  if (!config.value_at("monitor.knn")) facts->erase("monitor.knn.start_size");
  for (const auto& [key, yaml] : *facts) {
    if (!config.value_at(key)) config::set_value(config, key, yaml, place);
  }
  return config;
}

}  // namespace swav::train
