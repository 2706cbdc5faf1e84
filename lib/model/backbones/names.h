#pragma once

#include "model/backbone.h"

// How other libraries name each family's tensors.
namespace swav::model {

Implemented implemented_resnets();
std::vector<Candidate> find_resnets(const formats::Tensors& tensors);

// timm's stem has 64 channels, so a narrower one is filled up with zeros. Reading undoes it.
constexpr int64_t timm_stem_channels = 64;
void widen_stem(TimmModel& model);

Implemented implemented_vits();
std::vector<Candidate> find_vits(const formats::Tensors& tensors);
formats::Tensors name_vit_for(Library library, formats::Tensors tensors);

}  // namespace swav::model
