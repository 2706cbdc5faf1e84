#pragma once

#include "eval/dense.h"

namespace swav::commands {

// A classifier as a head that also draws where the evidence for its prediction lies. Throws
// InputError if the model's head cannot tell.
std::unique_ptr<eval::DenseHead> with_evidence(const model::Model& model);

}  // namespace swav::commands
