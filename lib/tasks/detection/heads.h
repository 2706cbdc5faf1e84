#pragma once

#include "tasks/task.h"

// What each kind of detector gives the detection task.
namespace swav::tasks {

constexpr double small_boxes = 0.05;  // the quantile that sets a detector's size

Builder read_ssd(config::Section section);
void recognise_ssd(const weights::Weights& weights, model::Model& model);
void propose_ssd(config::Builder& config, const InitInputs& inputs, int side);

Builder read_anchor_free(config::Section section);
void recognise_anchor_free(const weights::Weights& weights, model::Model& model);

}  // namespace swav::tasks
