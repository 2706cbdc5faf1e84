#pragma once

#include <string>

#include "dataset/image_set.h"
#include "eval/metrics/confusion.h"

namespace swav::report {

// The confusion matrix with each class's precision and recall, and examples of the commonest
// mistakes among `images`.
std::string show_mistakes(const eval::Confusion& confusion, const dataset::ImageSet& images);

}  // namespace swav::report
