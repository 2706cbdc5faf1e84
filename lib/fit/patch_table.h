#pragma once

#include "eval/dense.h"
#include "tasks/patches.h"

// The patch features of a set of images, which one process gathers and keeps on the CPU.
namespace swav::commands {

constexpr int64_t most_patches = 1 << 20;  // They take 1 GB.

// Of a square with the median area of a sample of the images.
double median_side(const dataset::ImageSet& images);

// The size at which the model can see the detail of images with that side: their own, if that is
// between the model's and 32 patches. A size that the user chose stays.
int detailed_size(const model::Model& model, tasks::PatchStages stages, double side);

// Which part of an image the model sees, and at what size.
struct Framing {
  std::function<image::Geometry(const image::Image&)> geometry;
  image::Detail detail;
};

struct PatchTable {
  tasks::PatchStages stages;
  at::Tensor weight;  // of the whitening, [width, channels]
  at::Tensor bias;
  at::Tensor features;                // [patches, width], image after image
  std::vector<int64_t> images;        // the readable ones
  std::vector<int64_t> starts = {0};  // the first patch of each of those, and then the end

  at::Tensor of(int64_t place) const { return features.slice(0, starts[place], starts[place + 1]); }

  // Those of tasks::PatchFeatures, with its outputs multiplied by `scale`.
  formats::Tensors tensors(double scale = 1) const;
};

// A table for each of `choices`, in one pass. The whitening comes from `examples`. Throws
// InputError if either set has no readable image.
std::vector<PatchTable> collect_patches(const eval::Extractor& extractor,
                                        const std::vector<tasks::PatchStages>& choices,
                                        const Framing& framing, const dataset::ImageSet& images,
                                        const dataset::ImageSet& examples);

// Another table with the stages and the whitening of `like`.
PatchTable collect_patches_like(const PatchTable& like, const eval::Extractor& extractor,
                                const Framing& framing, const dataset::ImageSet& images);

}  // namespace swav::commands
