#pragma once

#include <array>

#include "base/files.h"
#include "formats/tensors.h"

// The metadata that tells which models weights have learned from.
namespace swav::model {

// Each holds a source. A local model's licence is under KEY.licence, and its own origin under
// KEY.start and so on.
constexpr std::array origin_keys = {"teacher", "second_teacher", "start"};

// Those entries of `metadata`.
formats::Metadata origin_in(const formats::Metadata& metadata);

// For a file to share: a local model loses its folders, and gains what only they can tell.
formats::Metadata public_origin(const formats::Metadata& metadata);

// From the front matter of a model's card. Empty if there is none.
std::string licence_in(const fs::path& card);

}  // namespace swav::model
