#include "gpu/architectures.h"

#include <algorithm>
#include <charconv>

#include <fmt/ranges.h>

namespace swav::gpu {
namespace {

std::string capability_text(int capability) {
  return fmt::format("{}.{}", capability / 10, capability % 10);
}

}  // namespace

Architectures::Architectures(std::string_view flags) {
  for (const std::string_view key : {"code=sm_", "code=compute_"}) {
    for (size_t at = flags.find(key); at != std::string_view::npos; at = flags.find(key, at + 1)) {
      Code& code = codes_.emplace_back(0, key == "code=compute_");
      std::from_chars(flags.data() + at + key.size(), flags.data() + flags.size(),
                      code.compute_capability);
    }
  }
}

bool Architectures::supports(const Card& card) const {
  return codes_.empty() || std::ranges::any_of(codes_, [&](const Code& code) {
           return code.compute_capability <= card.compute_capability &&
                  (code.is_ptx || code.compute_capability / 10 == card.compute_capability / 10);
         });
}

std::string Architectures::text() const {
  std::vector<std::string> words;
  words.reserve(codes_.size());
  for (const Code& code : codes_)
    words.push_back(capability_text(code.compute_capability) + (code.is_ptx ? "+PTX" : ""));
  return fmt::to_string(fmt::join(words, " "));
}

// The remedies follow the support matrix in PyTorch's RELEASE.md.
std::string Architectures::explain(const Card& card) const {
  const int own = card.compute_capability;
  const char* remedy = "install a newer PyTorch, or a build of it for a newer CUDA";
  if (own < 100) remedy = "install the PyTorch that a plain pip install gives";
  if (own < 75) remedy = "pip install 'torch==2.10.*' supports it";
  if (own < 70) remedy = "torch 2.10's build for CUDA 12.6 supports it";
  if (own < 50) remedy = "no PyTorch that swav-train works with supports it";
  return fmt::format(
      "the {} has compute capability {}, and this PyTorch has kernels only for {}; {}", card.name,
      capability_text(own), text(), remedy);
}

int count_supported(const Cuda& cuda) {
  const int visible = cuda.count();
  if (visible == 0) return 0;
  const Architectures built(cuda.torch_build());
  int count = 0;
  while (count < visible && built.supports(cuda.properties(count))) ++count;
  return count;
}

std::string why_unsupported(const Cuda& cuda) {
  if (cuda.count() == 0) return cuda.why_none();
  const Architectures built(cuda.torch_build());
  std::string why = built.explain(cuda.properties(0));
  for (int index = 1; index < cuda.count(); ++index) {
    if (const Card other = cuda.properties(index); built.supports(other))
      return fmt::format("{}. Or choose the {} with CUDA_VISIBLE_DEVICES", why, other.name);
  }
  return why;
}

}  // namespace swav::gpu
