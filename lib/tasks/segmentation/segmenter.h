#pragma once

#include "dataset/annotations/masks/masks.h"
#include "eval/dense.h"
#include "tasks/segmentation/decoders.h"

// The head that predicts, draws and scores masks.
namespace swav::tasks {

// `background` is a class, or image::no_class.
const eval::DenseHead& attach_segmenter(model::Model& model, std::unique_ptr<Decoder> decoder,
                                        const dataset::MaskCode& code, int background,
                                        const image::DenseView& view);

void recognise_segmenter(const weights::Weights& weights, model::Model& model);

}  // namespace swav::tasks
