#include "tasks/patches.h"

#include <cmath>
#include <numeric>

namespace swav::tasks {
namespace {

constexpr int widest_patch = 16;  // pixels

const weights::Key<double> stage_key("patch_stage",
                                     "The last of the stages that give its patches, from 1");

// A backbone may have been cut short.
int64_t count_maps(const model::Model& model) {
  nn::Graph graph(model.state);
  nn::Pass pass(nn::Mode::evaluate, at::kFloat);
  return std::ssize(model.backbone->forward(nn::Value::input(graph), pass, model::Want::maps).maps);
}

PatchStages pair_ending_with(int64_t last) { return {std::max<int64_t>(last - 1, 0), last}; }

}  // namespace

PatchStages PatchStages::usual(const model::Model& model) {
  const auto stride_of = [&](int64_t stage) {
    return PatchStages{stage, stage}.stride(*model.backbone);
  };
  int64_t last = count_maps(model) - 1;
  while (stride_of(last) > std::max(widest_patch, stride_of(1))) --last;
  PatchStages stages = pair_ending_with(last);
  while (stages.first > 0 && 2 * stride_of(stages.first - 1) >= stride_of(last)) --stages.first;
  return stages;
}

std::vector<PatchStages> PatchStages::choices(const model::Model& model) {
  const PatchStages stages = usual(model);
  int64_t other_end = std::min(stages.last + 1, count_maps(model) - 1);
  if (pair_ending_with(other_end) == stages) --other_end;
  if (other_end < 1) return {stages};
  return {stages, pair_ending_with(other_end)};
}

std::optional<PatchStages> PatchStages::stored(const weights::Weights& weights,
                                               const model::Model& model) {
  const double number = stage_key.in(weights.metadata).value_or(0);
  if (number < 1 || number > count_maps(model)) return std::nullopt;
  const int64_t joined = weights.extent(fmt::format("{}.weight", PatchFeatures::module), 2, 1);
  PatchStages stages = pair_ending_with(std::llround(number) - 1);
  while (stages.first > 0 && stages.channels(*model.backbone) < joined) --stages.first;
  return stages;
}

void PatchStages::store(formats::Metadata& metadata) const { stage_key.set(metadata, last + 1); }

std::vector<int64_t> PatchStages::channels_of_each(const model::Backbone& backbone) const {
  const std::vector<int64_t> all = backbone.stage_channels();
  return {all.begin() + first, all.begin() + last + 1};
}

int64_t PatchStages::channels(const model::Backbone& backbone) const {
  const std::vector<int64_t> each = channels_of_each(backbone);
  return std::reduce(each.begin(), each.end());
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
  if (first == last) return fmt::format("stage {}", last + 1);
  return fmt::format("stages {} {} {}", first + 1, last == first + 1 ? "and" : "to", last + 1);
}

nn::Value PatchStages::join(const std::vector<nn::Value>& maps) const {
  const nn::Value deepest = maps.at(last).to(at::kFloat);
  std::vector<nn::Value> cells;
  for (int64_t stage = first; stage < last; ++stage)
    cells.push_back(cells_of(resize(maps.at(stage).to(at::kFloat), deepest)));
  cells.push_back(cells_of(deepest));
  return nn::cat(cells, 2);
}

PatchFeatures::PatchFeatures(model::Model& model, PatchStages own_stages, int64_t width)
    : stages(own_stages),
      whitening_(model.head_scope() / module, stages.channels(*model.backbone), width,
                 nn::Init::constant(0), nn::Init::constant(0)) {}

}  // namespace swav::tasks
