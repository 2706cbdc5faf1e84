#include "weights/spelling.h"

#include <ranges>

#include <ATen/ops/cat.h>
#include <fmt/format.h>

namespace swav::weights {
namespace {

std::string respell(const std::string& name, std::span<const Spelling> spellings,
                    std::string_view Spelling::* from, std::string_view Spelling::* to) {
  std::string text = '.' + name;
  for (const Spelling& spelling : spellings) {
    if (const size_t at = text.find(spelling.*from); at != std::string::npos)
      text.replace(at, (spelling.*from).size(), spelling.*to);
  }
  return text.substr(1);
}

}  // namespace

std::string to_ours(const std::string& name, std::span<const Spelling> spellings) {
  return respell(name, spellings, &Spelling::theirs, &Spelling::ours);
}

std::string to_theirs(const std::string& name, std::span<const Spelling> spellings) {
  return respell(name, spellings, &Spelling::ours, &Spelling::theirs);
}

formats::Tensors to_theirs(const formats::Tensors& tensors, std::span<const Spelling> spellings) {
  formats::Tensors renamed;
  for (const auto& [name, tensor] : tensors) renamed[to_theirs(name, spellings)] = tensor;
  return renamed;
}

std::vector<std::string> prefixes_of(const formats::Tensors& tensors, std::string_view landmark) {
  std::vector<std::string> prefixes;
  for (const std::string& name : std::views::keys(tensors)) {
    if (name.ends_with(landmark)) prefixes.push_back(name.substr(0, name.size() - landmark.size()));
  }
  return prefixes;
}

std::vector<std::pair<std::string, std::string>> names_around(const formats::Tensors& tensors,
                                                              std::string_view part) {
  std::vector<std::pair<std::string, std::string>> found;
  for (const std::string& name : std::views::keys(tensors)) {
    if (const size_t at = name.find(part); at != std::string::npos)
      found.emplace_back(name.substr(0, at), name.substr(at + part.size()));
  }
  return found;
}

void stack_attention(formats::Tensors& tensors) {
  for (const auto& [block, kind] : names_around(tensors, ".attn.q.")) {
    std::vector<at::Tensor> parts;
    for (const char part : {'q', 'k', 'v'}) {
      const auto node = tensors.extract(fmt::format("{}.attn.{}.{}", block, part, kind));
      if (node && node.mapped().dim() > 0 &&
          (parts.empty() || node.mapped().sizes() == parts[0].sizes()))
        parts.push_back(node.mapped());
    }
    if (parts.size() == 3) tensors[fmt::format("{}.attn.qkv.{}", block, kind)] = at::cat(parts);
  }
}

void split_attention(formats::Tensors& tensors) {
  for (const auto& [block, kind] : names_around(tensors, ".attn.qkv.")) {
    const auto node = tensors.extract(fmt::format("{}.attn.qkv.{}", block, kind));
    for (int i = 0; const at::Tensor& part : node.mapped().chunk(3))
      tensors[fmt::format("{}.attn.{}.{}", block, "qkv"[i++], kind)] = part;
  }
}

}  // namespace swav::weights
