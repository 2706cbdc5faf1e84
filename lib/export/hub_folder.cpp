#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "export/export.h"
#include "hub/hub.h"
#include "outputs/outputs.h"
#include "weights/origin.h"

namespace swav::commands {
namespace {

constexpr std::array origin_roles = {std::pair("teacher", "Teacher"),
                                     std::pair("second_teacher", "Second teacher"),
                                     std::pair("start", "Initial weights")};

// Anyone's text, as a span of code in a Markdown table.
std::string code_span(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '`' || c == '|'; }, '_');
  return '`' + printable(is_utf8(text) ? text : percent_encode(text)) + '`';
}

std::string licence_of(formats::Metadata origin, const std::string& key) {
  const std::string source = percent_decode(origin.at(key));
  const std::string licence = weights::is_on_hub(source)
                                  ? weights::licence_in(hub::fetch_card(source))
                                  : percent_decode(origin[key + ".licence"]);
  if (!licence.empty()) return code_span(licence);
  log::warn("found no licence for {}; look it up, and put it in README.md before you share this",
            source);
  return "not known: look it up";
}

// A row for each model under `prefix`, and for those that it learned from.
std::string origin_rows(const formats::Metadata& origin, const std::string& prefix,
                        const std::string& through) {
  std::string rows;
  for (const auto& [own, role] : origin_roles) {
    const std::string key = prefix + own;
    if (!origin.contains(key)) continue;
    const std::string name = code_span(percent_decode(origin.at(key)));
    rows += fmt::format("| {}{} | {} | {} |\n", role, through, name, licence_of(origin, key));
    rows += origin_rows(origin, key + '.', " of " + name);
  }
  return rows;
}

std::string origin_section(const formats::Metadata& origin) {
  const std::string rows = origin_rows(weights::public_origin(origin), "", "");
  if (rows.empty()) return "These weights record no teacher and no pretrained initial weights.\n";
  return "It learned from these models, whose licences may bind it.\n\n| Role | Model | Licence "
         "|\n|---|---|---|\n" +
         rows;
}

std::string model_card(const model::Model& model, const weights::TimmModel& timm) {
  const std::string gives =
      model.head ? fmt::format("the logits of {} classes", model.head->outputs.classes.size())
                 : fmt::format("{} features", model.backbone->features());
  return fmt::format(R"(---
library_name: timm
pipeline_tag: {}
tags: [timm, swav-train]
---

# A {} from swav-train

It gives {} for an image of {} pixels.{}{}

```python
import timm

model = timm.create_model("local-dir:THIS_FOLDER", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
```

## Where it comes from

{})",
                     model.head ? "image-classification" : "image-feature-extraction",
                     model.spec.options.arch, gives, model.spec.view.size,
                     timm.remark.empty() ? "" : " ", timm.remark, origin_section(model.origin));
}

std::string timm_config(const model::Model& model, const weights::TimmModel& timm) {
  const model::Spec& spec = model.spec;
  const size_t classes = model.head ? model.head->outputs.classes.size() : 0;
  Json config = {{"architecture", timm.architecture},
                 {"num_classes", classes},
                 {"num_features", model.backbone->features()},
                 {"model_args", Json::object()}};
  for (const auto& [name, json] : timm.arguments) config["model_args"][name] = Json::parse(json);
  if (!spec.reading.is_rgb()) config["model_args"]["in_chans"] = spec.reading.channel_count();
  if (model.head && model.head->outputs.has_names)
    config["label_names"] = model.head->outputs.classes;
  // timm rounds size / crop_pct down.
  const double share =
      spec.view.size == spec.view.resize ? 1 : spec.view.size / (spec.view.resize + 0.01);
  config["pretrained_cfg"] = {
      {"input_size", {spec.reading.channel_count(), spec.view.size, spec.view.size}},
      {"fixed_input_size", timm.arguments.contains("img_size")},
      {"interpolation", "bilinear"},
      {"crop_pct", share},
      {"crop_mode", spec.view.is_whole() ? "squash" : "center"},
      {"mean", spec.input_mean()},
      {"std", spec.input_std()},
      {"num_classes", classes},
      {"first_conv", timm.first_conv},
      {"classifier", timm.classifier}};
  // timm would take it for RGB weights, and make new ones.
  if (!spec.reading.is_rgb()) config["pretrained_cfg"]["first_conv"] = nullptr;
  return json_text(config, {.indent = 2, .is_ascii = true}) + '\n';
}

weights::TimmModel timm_model(const model::Model& model) try {
  if (model.head && !model.state.find("fc.weight"))
    throw InputError(
        "of heads timm has only a linear classifier, as from `fit --pooling mean`, so export the "
        "backbone with --no-head");
  weights::TimmModel timm{.tensors = model.backbone_tensors(),
                          .metadata = model.backbone_metadata()};
  model.backbone->convert_for_timm(timm, model.spec.view.size);
  if (!model.head) return timm;
  for (const std::string kind : {".weight", ".bias"})
    timm.tensors[timm.classifier + kind] = model.state.find("fc" + kind)->tensor;
  timm.metadata.merge(model.head->metadata());
  return timm;
} catch (const InputError& error) {
  throw InputError(
      "timm cannot build the model in {}: {}; swav_train.load and `export -o FILE.onnx` take any "
      "model",
      model.file.string(), error.what());
}

}  // namespace

void export_hub_folder(const model::Model& model, const fs::path& folder) {
  const fs::path weights = folder / "model.safetensors";
  const weights::TimmModel timm = timm_model(model);
  if (!timm.remark.empty()) log::info("{}", timm.remark);
  const std::string card = model_card(model, timm);
  Outputs outputs(folder, {model.file});
  outputs.claim({"README.md", "config.json", weights.filename()});
  AtomicFile config(folder / "config.json");
  config.write(timm_config(model, timm));
  weights::write_weights(weights, timm.tensors, timm.metadata);
  config.commit();
  write_atomically(folder / "README.md", card);
}

}  // namespace swav::commands
