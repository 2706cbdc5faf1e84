#include <nlohmann/json.hpp>

#include "base/json.h"
#include "formats/pytorch_file.h"
#include "tools/export/export.h"

namespace swav::tools {

Network::Network(const model::Model& model) : graph(model.state) {
  const int size = model.spec.view.size;
  if (size < model.backbone->least_size()) {
    throw InputError(
        "images of {} pixels are smaller than the backbone's patches of {}; raise --image-size",
        size, model.backbone->least_size());
  }
  const model::Graph::Features found = model.backbone->describe(graph, size);
  features = {"features", found.pooled, {model.backbone->features()}};
  outputs = model.head ? model.head->describe(graph, found) : std::vector{features};
  if (model.head && graph.takes_any_size) dense_view = model.head->metadata()["dense_view"];
}

std::string export_graph(const model::Model& model, const fs::path& file) {
  const Network network(model);
  formats::write_pytorch_file(file, network.graph.tensors());
  Json all = {{"features", network.features.value},
              {"has_labels", model.head && !model.head->columns().empty()},
              {"classes", model.head ? model.head->outputs.classes : std::vector<std::string>()},
              {"image_size", model.spec.view.size},
              {"resize", model.spec.view.resize},
              {"stretch", model.spec.view.is_stretched},
              {"dense_view", network.dense_view},
              {"takes_any_size", network.graph.takes_any_size},
              {"bands", model.spec.reading.is_rgb() ? Json() : Json(model.spec.reading.chosen())},
              {"no_data", model.spec.reading.no_data ? Json(*model.spec.reading.no_data) : Json()},
              {"mean", model.spec.input_mean()},
              {"std", model.spec.input_deviation()},
              {"head", Json::array()}};
  for (const model::Graph::Output& output : network.outputs) {
    if (model.head) all["head"].push_back(output.value);
  }
  for (const model::Graph::Step& step : network.graph.steps()) {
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

}  // namespace swav::tools
