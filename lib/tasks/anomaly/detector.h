#pragma once

#include "eval/dense.h"
#include "tasks/patches.h"

// Anomaly detection as in PatchCore (Roth et al., 2022) and AnomalyDINO (Damm et al., 2025): a
// patch scores its distance to the nearest in a bank of good ones. `fit --anomaly` makes the bank,
// and scales the features so that the threshold is 1.
namespace swav::tasks {

// A linear layer whose weight is the bank, and whose bias is minus half of each row's square.
constexpr const char* bank_module = "bank";

// [..., patches, 1], from the features and that layer's outputs for them.
nn::Value nearest_distances(const nn::Value& features, const nn::Value& products);

// How many of its highest patch scores make the score of an image that is seen at `size`.
int64_t scored_patches(const model::Backbone& backbone, PatchStages stages, int size);

// An image keeps its shape, and gets the area of a square of `size`.
image::DenseView anomaly_view(const model::Backbone& backbone, PatchStages stages, int size);
image::Geometry whole_in(const image::DenseView& view, const image::Image& image);

// `normal_class` is what the good images' folder was called.
formats::Metadata anomaly_metadata(PatchStages stages, const std::string& normal_class);

}  // namespace swav::tasks
