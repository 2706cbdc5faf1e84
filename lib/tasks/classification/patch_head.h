#pragma once

#include "tasks/patches.h"

// The classifier that `fit` makes for small objects. It scores every patch, and a class's logit is
// the mean of its few highest scores, as in multiple-instance learning.
namespace swav::tasks {

constexpr const char* patch_classifier_module = "patch_fc";

inline const weights::Key<double> pooled_patches_key(
    "pooled_patches", "How many of a class's highest patch scores a classifier averages");
inline const weights::Key<weights::Numbers> evidence_floors_key(
    "evidence_floors", "For each class, a patch score that other classes' images often reach");

// Unless the weights lack a part of it.
void attach_patch_classifier(const weights::Weights& weights, model::Model& model,
                             model::Head::Outputs outputs);

}  // namespace swav::tasks
