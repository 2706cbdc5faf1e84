#include <nlohmann/json.hpp>

#include "base/json.h"
#include "eval/dense.h"
#include "export/export.h"
#include "formats/pytorch_file.h"

namespace swav::commands {

Network::Network(const model::Model& model) : graph(model.state), preprocessing(model.spec) {
  const int size = model.spec.view.size;
  if (size < model.backbone->least_size()) {
    throw InputError(
        "images of {} pixels are smaller than the backbone's patches of {}; raise --image-size",
        size, model.backbone->least_size());
  }
  nn::Pass pass(nn::Mode::evaluate, at::kFloat);
  const nn::Value input = nn::Value::input(graph);
  const model::Encoded<nn::Value> found = model.backbone->forward(input, pass, model::Want::maps);
  features = {"features", found.pooled, {model.backbone->features()}};
  outputs = model.head ? model.head->exported(input, found, pass) : std::vector{features};
  const eval::TaskHead* task = eval::task_head(model);
  if (!task || !task->dense()) return;
  preprocessing.view = image::View::whole(size);
  dense_view = task->dense()->dense_view();
  takes_any_size = dense_view.has_value();
}

Json Network::record() const {
  const image::View& view = preprocessing.view;
  const image::Reading& reading = preprocessing.reading;
  const image::Decoding& decoding = reading.decoding;
  Json all = {{"view", view.is_whole() ? "whole" : "center"},
              {"image_size", view.size},
              {"resize", view.resize},
              {"mean", preprocessing.input_mean()},
              {"std", preprocessing.input_std()},
              {"bands", reading.is_rgb() ? Json() : Json(reading.chosen())},
              {"no_data", reading.no_data ? Json(*reading.no_data) : Json()},
              {"value_range", decoding.value_range},
              {"alpha", decoding.alpha == image::Decoding::Alpha::flatten ? "flatten" : "drop"},
              {"extra_bands",
               decoding.extra_bands == image::Decoding::ExtraBands::refuse ? "refuse" : "drop"},
              {"apply_scale", decoding.applies_scale},
              {"tile", reading.tile},
              {"dense_view", Json::array()}};
  if (!reading.windows.empty()) all["windows"] = reading.windows;
  if (reading.has_z_scores) all["z_score"] = true;
  if (const auto& dense = dense_view)
    all["dense_view"] = {dense->zoom, dense->area, dense->width, dense->height, dense->unit};
  return all;
}

std::string export_graph(const model::Model& model, const fs::path& file) {
  const Network network(model);
  formats::write_pytorch_file(file, network.graph.tensors());
  Json all = {{"features", network.features.value.name()},
              {"has_labels", eval::task_head(model) != nullptr},
              {"classes", model.head ? model.head->outputs.classes : std::vector<std::string>()},
              {"preprocessing", network.record()},
              {"takes_any_size", network.takes_any_size},
              {"head", Json::array()}};
  for (const model::Output& output : network.outputs) {
    if (model.head) all["head"].push_back(output.value.name());
  }
  for (const nn::Graph::Step& step : network.graph.steps()) {
    Json attributes = Json::object();
    for (const auto& [name, value] : step.attributes)
      attributes[name] = std::visit([](const auto& held) { return Json(held); }, value);
    all["steps"].push_back({{"op", step.op},
                            {"inputs", step.inputs},
                            {"attributes", attributes},
                            {"result", step.result}});
  }
  return json_text(all, {.is_ascii = true}) + '\n';
}

}  // namespace swav::commands
