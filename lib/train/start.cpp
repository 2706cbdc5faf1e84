#include "train/start.h"

#include <fmt/ranges.h>

#include "base/log.h"
#include "base/text.h"
#include "checkpoint/format.h"
#include "config/layers.h"
#include "config/paths.h"
#include "config/render.h"
#include "dataset/survey.h"
#include "formats/safetensors.h"
#include "launch/signals.h"
#include "model/spec.h"
#include "remote/client.h"
#include "tasks/task.h"
#include "train/settings.h"

namespace swav::train {
namespace {

// The values that a config inherits from its initial weights.
model::KeyValues keys_of(const config::Resolved& resolved, const model::Family& family) {
  model::KeyValues keys;
  for (const char* key : {"model.arch", "augment.mean", "augment.std", "data.channels"})
    keys[key] = resolved.value(key);
  for (const std::string& key : family.keys) keys["model." + key] = resolved.value("model." + key);
  return keys;
}

// Of the run that the config would resume.
std::optional<Settings> earlier_settings(const config::Node& config) {
  const config::Node* output = config.value_at("output");
  const fs::path run = output ? config::expand_path(output->text, *output) : Settings().output;
  if (std::error_code absent;
      !fs::exists(run / "config.yaml", absent) || checkpoint::saved_steps(run).empty())
    return std::nullopt;
  return read_saved_settings(config::load_file(run / "config.yaml"));
}

std::optional<model::KeyValues> keys_of_run(const config::Node& config, const fs::path& init) {
  const std::optional<Settings> found = earlier_settings(config);
  if (!found || found->model.init != init) return std::nullopt;
  const Settings& earlier = *found;
  model::KeyValues keys = keys_of(earlier.config, *earlier.model.family);
  keys["monitor.knn.start_size"] = earlier.config.value("monitor.knn.start_size");
  return keys;
}

model::KeyValues keys_of_source(const fs::path& init, const std::string& place) try {
  const model::Spec spec = model::spec_of(model::read_weights(init));
  model::KeyValues keys = keys_of(spec.config, *spec.options.family);
  // Frozen batch norm was a choice of that run, and a new one trains its statistics by default.
  if (keys.contains("model.norm") && keys["model.norm"] == "frozen") keys.erase("model.norm");
  keys["monitor.knn.start_size"] = std::to_string(spec.view.size);
  if (!spec.reading.decoding.value_range.empty())
    keys["data.value_range"] = spec.config.value("data.value_range");
  return keys;
} catch (const InputError& error) {
  throw InputError("{}: model.init: {}", place, error.what());
}

// Earlier statistics of the same bands are reused, so that weights get the normalisation that they
// were trained with.
image::Reading find_statistics(const config::Node& config, const Settings& settings) {
  const image::Reading& wanted = settings.data.reading;
  const bool names_units = config.value_at("data.windows") || config.value_at("data.z_score");
  const auto suits = [&](const image::Reading& other) {
    return other.has_statistics() && (!names_units || other.has_units_of(wanted)) &&
           other.channels.word == wanted.channels.word &&
           other.channels.numbers == wanted.channels.numbers;
  };
  if (const std::optional<Settings> earlier = earlier_settings(config);
      earlier && suits(earlier->data.reading))
    return earlier->data.reading;
  if (settings.model.init) {
    const model::Spec start = model::spec_of(model::read_weights(*settings.model.init));
    if (suits(start.reading)) return start.reading;
  }
  try {
    return settings.config.blaming("data.channels", [&] {
      return dataset::measure_bands(dataset::ImageSet::open(*settings.data.path), wanted);
    });
  } catch (const Unavailable& error) {
    refuse_unknown_server(settings.output, error);
    throw;
  }
}

}  // namespace

void refuse_unknown_server(const fs::path& run, const Unavailable& error) {
  if (!remote::has_had_answer() && !launch::stop_requested() &&
      checkpoint::saved_steps(run).empty())
    throw Error("{}", error.what());
}

config::Node follow_folder(config::Node config, const fs::path& file) try {
  const fs::path folder = fs::absolute(file).parent_path().lexically_normal();
  const config::Node* output = config.value_at("output");
  std::error_code absent;
  if (file.filename() != "config.yaml" || !output || !output->place.starts_with(file.native()) ||
      fs::equivalent(output->text, folder, absent) || checkpoint::saved_steps(folder).empty())
    return config;
  const fs::path latest =
      checkpoint::checkpoint_path(folder, checkpoint::saved_steps(folder).front());
  const config::Node then = config::parse_yaml(
      checkpoint::read_contents(formats::SafetensorsFile(latest).header(), latest).info.config, "");
  // Another output than the run had is the user's own choice.
  if (!then.value_at("output") || then.value_at("output")->text != output->text) return config;
  log::info("the run has moved from {}, so it continues in {}", output->text, folder.string());
  config::set_value(config, "output", config::quote(folder.string()), std::string(output->place));
  return config;
} catch (const InputError&) {
  return config;
}

config::Node follow_run(config::Node config) try {
  const std::optional<Settings> earlier = earlier_settings(config);
  if (!earlier) return config;
  const std::string place = earlier->config.source;
  for (const char* key : inherited_keys) {
    const config::Node* given = config.value_at(key);
    const bool is_open =
        given && given->kind == config::Node::Kind::list && given->children.empty();
    if (!given || is_open) config::set_value(config, key, earlier->config.value(key), place);
  }
  return config;
} catch (const InputError&) {
  return config;  // Opening the run will say what is wrong with it.
}

config::Node follow_bands(config::Node config) {
  const config::Node* channels = config.value_at("data.channels");
  if (!channels || lowercase(channels->text) == "rgb") return config;
  const std::string place = channels->place;
  const Settings settings = read_settings(config);
  const image::Reading& given = settings.data.reading;
  if (given.has_statistics() && (given.bands || given.channels.word == "all")) return config;
  const image::Reading found = find_statistics(config, settings);
  const auto fill = [&](const char* key, bool is_unset, const auto& value) {
    if (is_unset) config::set_value(config, key, fmt::to_string(value), place);
  };
  if (found.bands) fill("data.bands", !given.bands, *found.bands);
  if (found.no_data) fill("data.no_data", !given.no_data, *found.no_data);
  if (!found.has_units_of(given)) {
    fill("data.windows", true, found.windows);
    fill("data.z_score", true, found.has_z_scores);
  }
  fill("data.band_mean", given.mean.empty(), found.mean);
  fill("data.band_std", given.stddev.empty(), found.stddev);
  if (found.decoding.applies_scale != given.decoding.applies_scale)
    fill("data.apply_scale", !config.value_at("data.apply_scale"), found.decoding.applies_scale);
  fill("data.rgb_bands", given.rgb_bands.empty(), found.rgb_bands);
  return config;
}

config::Node follow_init(config::Node config) {
  const config::Node* given = config.value_at("model.init");
  if (!given || given->kind != config::Node::Kind::scalar || given->text.empty()) return config;
  const fs::path init = config::expand_path(given->text, *given);
  const std::string place = given->place;
  const config::Node* arch = config.value_at("model.arch");
  const model::Family* named = arch ? model::family_of(arch->text) : nullptr;
  if (named && !named->follows_local_init && !weights::is_on_hub(init)) return config;

  std::optional<model::KeyValues> keys = keys_of_run(config, init);
  if (!keys) keys = keys_of_source(init, place);
  // Another architecture has other keys, and loading will say that the weights do not fit it.
  if (arch && lowercase(arch->text) != keys->at("model.arch")) return config;
  if (!config.value_at("monitor.knn")) keys->erase("monitor.knn.start_size");
  if (!arch) config::set_value(config, "model.arch", keys->at("model.arch"), place);
  config = tasks::with_implied_keys(std::move(config));
  for (const auto& [key, yaml] : *keys) {
    if (!config.value_at(key)) config::set_value(config, key, yaml, place);
  }
  return config;
}

}  // namespace swav::train
