#pragma once

#include "dataset/annotations/masks.h"
#include "eval/dense.h"
#include "tasks/segmentation/decoders.h"

// The head that predicts, draws and scores masks.
namespace swav::tasks {

const eval::DenseHead& attach_segmenter(model::Model& model, std::unique_ptr<Decoder> decoder,
                                        const dataset::MaskCode& code, image::DenseView view);

void recognise_segmenter(const weights::Weights& weights, model::Model& model);

}  // namespace swav::tasks
