#include "gpu/architectures.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

// Cards under a build like that of pip's torch 2.11.
class Cards : public gpu::Cuda {
 public:
  Cards(std::initializer_list<gpu::Card> cards) : cards_(cards) {}

  std::string torch_build() const override {
    return "  - CUDA Runtime 13.0\n  - NVCC architecture flags: "
           "-gencode;arch=compute_75,code=sm_75;"
           "-gencode;arch=compute_80,code=sm_80;-gencode;arch=compute_90a,code=sm_90a;"
           "-gencode;arch=compute_120,code=sm_120;-gencode;arch=compute_120,code=compute_120\n";
  }
  int count() const override { return static_cast<int>(cards_.size()); }
  gpu::Card properties(int index) const override { return cards_.at(index); }
  std::string why_none() const override { return "no card"; }

  int version() const override { return 13000; }
  std::string nccl_version() const override { return {}; }
  void select(int /*index*/) const override {}
  const kernels::Bodies& bodies() const override { throw std::logic_error("unused"); }
  void* current_stream(int /*index*/) const override { return nullptr; }
  c10::intrusive_ptr<c10d::Backend> connect_nccl(const gpu::GroupPlan& /*plan*/,
                                                 c10::Device /*device*/) const override {
    return {};
  }

 private:
  std::vector<gpu::Card> cards_;
};

gpu::Card card(const std::string& name, int capability) {
  return {.name = name, .compute_capability = capability};
}

}  // namespace

TEST_CASE("a GPU needs machine code of its own generation, or earlier PTX") {
  const gpu::Architectures built(Cards{}.torch_build());
  CHECK(built.text() == "7.5 8.0 9.0 12.0 12.0+PTX");
  for (const int capability : {75, 80, 89, 90, 121, 130})
    CHECK(built.supports(card("", capability)));
  for (const int capability : {61, 70, 100}) CHECK_FALSE(built.supports(card("", capability)));
  CHECK(gpu::Architectures("no flags").supports(card("", 35)));
}

TEST_CASE("a GPU that is too old is not counted, and is named with a torch that supports it") {
  const Cards old{card("Tesla V100", 70)};
  CHECK(gpu::count_supported(old) == 0);
  CHECK_THAT(gpu::why_unsupported(old),
             ContainsSubstring("Tesla V100 has compute capability 7.0") &&
                 ContainsSubstring("torch==2.10"));
  CHECK(gpu::count_supported(Cards{card("A100", 80), card("A100", 80), card("P400", 61)}) == 2);
  CHECK_THAT(gpu::why_unsupported(Cards{card("P400", 61), card("A100", 80)}),
             ContainsSubstring("CUDA 12.6") && ContainsSubstring("A100 with CUDA_VISIBLE_DEVICES"));
  CHECK(gpu::why_unsupported(Cards{}) == "no card");
}

}  // namespace swav::test
