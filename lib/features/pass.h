#pragma once

#include <functional>

#include "eval/features.h"

// Passes over images for commands: with progress, and with every broken image named.
namespace swav::features {

// Opens a set on every rank, and says what it leaves out.
dataset::ImageSet open_images(const fs::path& source, const dist::World& world);

// Gives rank 0 the features of every readable image, in order and a few at a time, on the CPU.
// `use` never gets an empty batch. Throws InputError if no image is readable.
void stream_to_lead(const eval::Extractor& extractor, const dataset::ImageSet& images,
                    const std::function<void(const eval::FeatureBatch&)>& use);

// The same, joined. It is empty on the other ranks.
eval::FeatureBatch collect_on_lead(const eval::Extractor& extractor,
                                   const dataset::ImageSet& images);

}  // namespace swav::features
