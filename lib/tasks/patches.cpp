#include "tasks/patches.h"

#include <cmath>

namespace swav::tasks {
namespace {

constexpr int widest_patch = 16;  // pixels

const weights::Key<double> stage_key("patch_stage",
                                     "The later of the two stages that give its patches, from 1");

// A backbone may have been cut short.
int64_t count_maps(const model::Model& model) {
  nn::Graph graph(model.state);
  nn::Pass pass(nn::Mode::evaluate, at::kFloat);
  return std::ssize(model.backbone->forward(nn::Value::input(graph), pass, model::Want::maps).maps);
}

}  // namespace

PatchStages PatchStages::usual(const model::Model& model) {
  const model::Backbone& backbone = *model.backbone;
  const int widest = std::max(widest_patch, PatchStages{1}.stride(backbone));
  PatchStages stages{count_maps(model) - 1};
  while (stages.stride(backbone) > widest) --stages.last;
  return stages;
}

std::vector<PatchStages> PatchStages::choices(const model::Model& model) {
  const PatchStages first = usual(model);
  if (first.last + 1 < count_maps(model)) return {first, {first.last + 1}};
  if (first.last > 1) return {first, {first.last - 1}};
  return {first};
}

std::optional<PatchStages> PatchStages::stored(const weights::Weights& weights,
                                               const model::Model& model) {
  const double number = stage_key.in(weights.metadata).value_or(0);
  if (number >= 1 && number <= count_maps(model)) return PatchStages{std::llround(number) - 1};
  return std::nullopt;
}

void PatchStages::store(formats::Metadata& metadata) const { stage_key.set(metadata, last + 1); }

int64_t PatchStages::channels(const model::Backbone& backbone) const {
  return backbone.stages().at(std::max<int64_t>(last - 1, 0)).channels +
         backbone.stages().at(last).channels;
}

int64_t PatchStages::patches(const model::Backbone& backbone, int size) const {
  const int64_t side = backbone.map_sides(size).at(last);
  return side * side;
}

int PatchStages::stride(const model::Backbone& backbone) const {
  const int size = 32 * backbone.size_multiple();
  return static_cast<int>(size / backbone.map_sides(size).at(last));
}

std::string PatchStages::text() const {
  return fmt::format("stages {} and {}", std::max<int64_t>(last, 1), last + 1);
}

nn::Value PatchStages::join(const std::vector<nn::Value>& maps) const {
  const nn::Value later = maps.at(last).to(at::kFloat);
  const nn::Value earlier = resize(maps.at(std::max<int64_t>(last - 1, 0)).to(at::kFloat), later);
  return nn::cat({cells_of(earlier), cells_of(later)}, 2);
}

PatchFeatures::PatchFeatures(model::Model& model, PatchStages own_stages, int64_t width)
    : stages(own_stages),
      whitening_(model.head_scope() / module, stages.channels(*model.backbone), width,
                 nn::Init::constant(0), nn::Init::constant(0)) {}

}  // namespace swav::tasks
