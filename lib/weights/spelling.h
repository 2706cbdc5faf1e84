#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/tensors.h"

// What families share in translating their tensors' names.
namespace swav::weights {

// A part of a name as it is here, and in another library. Both start with a dot, which also matches
// the start of a name.
struct Spelling {
  std::string_view ours;
  std::string_view theirs;
};

// Each applies the spellings in order.
std::string to_ours(const std::string& name, std::span<const Spelling> spellings);
std::string to_theirs(const std::string& name, std::span<const Spelling> spellings);
formats::Tensors to_theirs(const formats::Tensors& tensors, std::span<const Spelling> spellings);

// What comes before `landmark` in each name that ends with it.
std::vector<std::string> prefixes_of(const formats::Tensors& tensors, std::string_view landmark);

// The names that have `part`, each split around it.
std::vector<std::pair<std::string, std::string>> names_around(const formats::Tensors& tensors,
                                                              std::string_view part);

// Joins each `attn.q`, `attn.k` and `attn.v` into `attn.qkv`, where all three are there and alike;
// the rest is then found to be missing.
void stack_attention(formats::Tensors& tensors);
void split_attention(formats::Tensors& tensors);

}  // namespace swav::weights
