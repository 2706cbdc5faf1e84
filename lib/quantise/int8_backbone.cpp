#include "quantise/int8_backbone.h"

#include <algorithm>

#include "base/counter.h"

namespace swav::quantise {

Int8Backbone::Int8Backbone(model::Model& model, std::span<const at::Tensor> inputs)
    : floats_(std::move(model.backbone)), graph_(model.state) {
  nn::Pass pass(nn::Mode::evaluate, at::kFloat);
  const auto found = floats_->forward(nn::Value::input(graph_), pass, model::Want::maps);
  results_ = {found.pooled.name()};
  for (const nn::Value& map : found.maps) results_.push_back(map.name());
  graph_.prune({results_.begin(), results_.end()});
  find_layers();
  calibrate(inputs);
  std::erase_if(layers_, [](const Layer& layer) { return !layer.seen.low.defined(); });
  for (Layer& layer : layers_) layer.int8 = to_int8(layer);
}

// Null unless one step alone uses that value, and is of that kind.
const nn::Graph::Step* Int8Backbone::sole_user(const Name& name, std::string_view op) const {
  const auto uses = [&](const Step& step) { return std::ranges::count(step.inputs, name) > 0; };
  if (std::ranges::count_if(graph_.steps(), uses) != 1 || std::ranges::count(results_, name) > 0)
    return nullptr;
  const Step& user = *std::ranges::find_if(graph_.steps(), uses);
  return user.op == op ? &user : nullptr;
}

void Int8Backbone::find_layers() {
  for (const Step& step : graph_.steps()) {
    if (step.op == "linear") layers_.push_back({.step = &step});
    if (step.op != "conv2d") continue;
    const Step* norm = sole_user(step.result, "batch_norm2d");
    const Step* last = norm ? norm : &step;
    if (const Step* relu = sole_user(last->result, "relu")) last = relu;
    layers_.push_back({&step, norm, last->result});
    ranges_[step.inputs[0]] = ranges_[last->result] = {};
  }
}

void Int8Backbone::calibrate(std::span<const at::Tensor> inputs) {
  const auto note = [&](const Name& name, const nn::Value& value) {
    if (ranges_.contains(name)) ranges_.at(name).include(value.tensor());
    return value;
  };
  const auto observe = [&](const Step& step, const std::vector<nn::Value>& in) {
    if (const auto layer = std::ranges::find(layers_, &step, &Layer::step);
        layer != layers_.end()) {
      const at::Tensor& x = in[0].tensor();
      const int64_t channels = step.op == "linear" ? -1 : 1;
      if (x.numel() > x.size(0) * x.size(channels)) layer->seen.include(x, channels);
    }
    return note(step.result, nn::apply(step, in));
  };
  Counter counter("calibrating on", std::ssize(inputs));
  for (int64_t done = 0; const at::Tensor& input : inputs) {
    nn::replay(graph_, note(nn::Graph::input, input), results_, observe);
    counter.show(++done);
  }
}

Int8Layer Int8Backbone::to_int8(const Layer& layer) const {
  const auto tensor = [&](const Step& step, size_t i) {
    return graph_.tensors().at(step.inputs.at(i));
  };
  const Step& step = *layer.step;
  at::Tensor weight = tensor(step, 1).contiguous();
  at::Tensor bias = step.inputs.size() > 2 ? tensor(step, 2) : weight.new_zeros({weight.size(0)});
  if (const Step* norm = layer.norm) {
    const ops::Filter::Epilogue folded =
        ops::fold({.weight = tensor(*norm, 1),
                   .bias = tensor(*norm, 2),
                   .running_mean = tensor(*norm, 3),
                   .running_var = tensor(*norm, 4),
                   .epsilon = std::get<double>(norm->attributes.at("eps"))});
    weight = weight.mul(folded.scale.view({-1, 1, 1, 1}));
    bias = folded.shift.addcmul(bias, folded.scale);
  }
  return {step, weight, bias, layer.seen};
}

// A runtime keeps to integers only between values that are rounded where they arise.
void Int8Backbone::choose(std::span<const int64_t> layers) {
  chosen_.clear();
  rounded_.clear();
  for (const int64_t index : layers) {
    const Layer& layer = layers_.at(index);
    chosen_[layer.step] = &layer;
    if (layer.norm) chosen_[layer.norm] = &layer;
    if (layer.step->op == "conv2d") rounded_.insert({layer.step->inputs[0], layer.output});
  }
}

model::Encoded<nn::Value> Int8Backbone::forward(nn::Value x, nn::Pass& /*pass*/,
                                                model::Want want) const {
  const auto finish = [&](const Name& name, const nn::Value& value) {
    return rounded_.contains(name) ? ranges_.at(name).round(value) : value;
  };
  const auto each = [&](const Step& step, const std::vector<nn::Value>& in) {
    if (!chosen_.contains(&step)) return finish(step.result, nn::apply(step, in));
    const Layer& layer = *chosen_.at(&step);
    return finish(step.result, &step == layer.norm ? in[0] : layer.int8.value()(in[0]));
  };
  const std::vector<nn::Value> found =
      nn::replay(graph_, finish(nn::Graph::input, x),
                 want == model::Want::maps ? results_ : std::vector{results_.front()}, each);
  return {found.front(), {found.begin() + 1, found.end()}};
}

}  // namespace swav::quantise
