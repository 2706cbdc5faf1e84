// Howard et al., "Searching for MobileNetV3", 2019, tables 1 and 2. The features are those that
// the classifier takes, after the layer that follows the pool.

#include "model/inverted_residuals.h"

namespace swav::model {
namespace {

struct MobileNetRow {
  int stage;
  int64_t kernel;
  int64_t stride;
  double expansion;
  int64_t outputs;
  bool is_excited;
  bool has_relu;  // in place of hard-swish
};

constexpr MobileNetRow small_rows[] = {
    {0, 3, 2, 1, 16, true, true},     {1, 3, 2, 4.5, 24, false, true},
    {1, 3, 1, 3.67, 24, false, true}, {2, 5, 2, 4, 40, true, false},
    {2, 5, 1, 6, 40, true, false},    {2, 5, 1, 6, 40, true, false},
    {3, 5, 1, 3, 48, true, false},    {3, 5, 1, 3, 48, true, false},
    {4, 5, 2, 6, 96, true, false},    {4, 5, 1, 6, 96, true, false},
    {4, 5, 1, 6, 96, true, false}};

constexpr MobileNetRow large_rows[] = {
    {0, 3, 1, 1, 16, false, true},    {1, 3, 2, 4, 24, false, true},
    {1, 3, 1, 3, 24, false, true},    {2, 5, 2, 3, 40, true, true},
    {2, 5, 1, 3, 40, true, true},     {2, 5, 1, 3, 40, true, true},
    {3, 3, 2, 6, 80, false, false},   {3, 3, 1, 2.5, 80, false, false},
    {3, 3, 1, 2.3, 80, false, false}, {3, 3, 1, 2.3, 80, false, false},
    {4, 3, 1, 6, 112, true, false},   {4, 3, 1, 6, 112, true, false},
    {5, 5, 2, 6, 160, true, false},   {5, 5, 1, 6, 160, true, false},
    {5, 5, 1, 6, 160, true, false}};

MobileLayout mobilenet_layout(bool is_large, int percent) {
  const double width = percent / 100.0;
  MobileLayout layout{
      .name = fmt::format("mobilenetv3_{}_{:03}", is_large ? "large" : "small", percent),
      .activation = nn::hard_swish,
      .in_squeeze = nn::relu,
      .gate = nn::hard_sigmoid,
      .last_channels = round_channels(width * (is_large ? 960 : 576)),
      .head_channels = is_large ? 1280 : 1024};
  int64_t inputs = 16;
  using Rows = std::span<const MobileNetRow>;
  for (const MobileNetRow& row : is_large ? Rows(large_rows) : Rows(small_rows)) {
    const int64_t expanded = round_channels(row.expansion * inputs);
    const int64_t outputs = round_channels(width * row.outputs);
    layout.stages.resize(row.stage + 1);
    layout.stages.back().push_back({std::exchange(inputs, outputs), expanded, outputs, row.kernel,
                                    row.stride, row.is_excited ? round_channels(expanded / 4.0) : 0,
                                    row.has_relu ? nn::relu : nn::hard_swish});
  }
  return layout;
}

const std::vector<MobileLayout>& mobilenets() {
  static const std::vector all = {mobilenet_layout(false, 50), mobilenet_layout(false, 75),
                                  mobilenet_layout(false, 100), mobilenet_layout(true, 75),
                                  mobilenet_layout(true, 100)};
  return all;
}

Family mobilenet_family() {
  Family family = mobile_family("MobileNetV3", mobilenets(),
                                "(tf_)?mobilenetv3_(small_050|(small|large)_(075|100))");
  family.naming.find = [](const formats::Tensors& tensors) {
    return find_mobile(tensors, "conv_head.bias");
  };
  family.read = [](config::Section section, const std::string& arch) {
    return read_mobile(section, *std::ranges::find(mobilenets(), arch, &MobileLayout::name));
  };
  family.recognise = [](const weights::Weights& weights, const KeyValues& /*given*/) {
    return recognise_mobile(weights, mobilenets());
  };
  family.downloads = {{"mobilenetv3_small_050", "hf:timm/mobilenetv3_small_050.lamb_in1k"},
                      {"mobilenetv3_small_075", "hf:timm/mobilenetv3_small_075.lamb_in1k"},
                      {"mobilenetv3_small_100", "hf:timm/mobilenetv3_small_100.lamb_in1k"},
                      {"mobilenetv3_large_100", "hf:timm/mobilenetv3_large_100.ra_in1k"}};
  return family;
}

const Registry<Family> mobilenet_entry(mobilenet_family);

}  // namespace
}  // namespace swav::model
