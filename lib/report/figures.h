#pragma once

#include <span>
#include <string>

#include "eval/extractor.h"
#include "eval/metrics/confusion.h"

// Parts of the report that show features and mistakes. They throw Interrupted on a stop signal.
namespace swav::report {

// [points, 2] for `points` of unit length, by van der Maaten and Hinton's t-SNE, exactly.
at::Tensor tsne(const at::Tensor& points);

// Thumbnails of some of `shown`, laid out by their rows of `points`.
std::string embedding_map(const at::Tensor& points, std::span<const int64_t> shown,
                          const dataset::ImageSet& images);

// A few of `images` over their patch features, whose first three principal components are red,
// green and blue.
std::string patch_components(eval::Extractor extractor, const dataset::ImageSet& images);

// The confusion matrix with each class's precision and recall, and examples of the commonest
// mistakes among `images`.
std::string show_mistakes(const eval::Confusion& confusion, const dataset::ImageSet& images);

}  // namespace swav::report
