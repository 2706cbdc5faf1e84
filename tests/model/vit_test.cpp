// tests/peer/vit_test.py compares the features with other libraries'.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "base/error.h"
#include "export/export.h"
#include "tests/support/models.h"
#include "tests/support/scratch.h"
#include "tests/support/tensors.h"

namespace swav::test {

TEST_CASE("the transformers have their published numbers of parameters") {
  const auto count = [](std::string_view yaml) {
    return make_model(yaml, at::kMeta).parameter_count();
  };
  CHECK(count("arch: vit_tiny") == 5'524'416);
  CHECK(count("arch: vit_small") == 21'665'664);
  CHECK(count("arch: vit_base") == 85'798'656);
  CHECK(count("{arch: vit_small, patch_size: 14, layer_scale: true, position_grid: 37}") ==
        22'056'192);
}

TEST_CASE("a transformer's heads must divide its width") {
  CHECK_THROWS_MATCHES(
      make_model("{arch: vit_tiny, heads: 5}", at::kMeta), InputError,
      Catch::Matchers::MessageMatches(Catch::Matchers::ContainsSubstring("model.embed_dim")));
}

TEST_CASE("a transformer comes back whole from each library's names") {
  const weights::Library library =
      GENERATE(weights::Library::timm, weights::Library::transformers, weights::Library::dinov2);
  const model::Model made = make_model(
      "{arch: vit_tiny, embed_dim: 8, depth: 2, patch_size: 4, position_grid: 3, registers: 2, "
      "layer_scale: true}",
      at::kCPU);
  weights::Weights weights{.family = "ViT"};
  for (const State::Entry& entry : made.state.entries())
    weights.tensors[entry.name] = entry.tensor.detach();
  const Scratch scratch;
  commands::export_tensors(weights, made, {}, scratch / "vit.safetensors", library);
  const model::Model back = model::load_model(model::read_weights(scratch / "vit.safetensors"), {},
                                              model::recognise_projection, at::kCPU);

  const at::Tensor pixels = weights.tensors.at("cls_token").new_empty({2, 3, 20, 20}).normal_();
  nn::Pass pass(nn::Mode::evaluate, at::kFloat);
  const model::Features want = (*made.backbone)(pixels, pass, model::Want::maps);
  CHECK(want.maps.back().sizes() == at::IntArrayRef{2, 8, 5, 5});
  CHECK(max_error((*back.backbone)(pixels, pass, model::Want::pooled).pooled, want.pooled) < 1e-5);
}

TEST_CASE("an export holds what the model has, in the format of its name") {
  const Scratch scratch;
  const model::Model made = make_model("{arch: resnet10, width: 4}", at::kCPU);
  weights::Weights weights{.tensors = made.backbone_tensors(), .family = "ResNet"};
  weights.tensors["projection_head.0.weight"] = weights.tensors.at("conv1.weight");
  const fs::path file = scratch / GENERATE("new/a.safetensors", "a.pth");
  commands::export_tensors(weights, made, {}, file);
  const weights::Weights back = model::read_weights(file);
  CHECK(back.tensors.size() == made.backbone_tensors().size());
  for (const auto& [name, tensor] : back.tensors) CHECK(tensor.equal(weights.tensors.at(name)));
  CHECK(back.metadata.at("arch") == "resnet10");
  CHECK_THROWS_AS(commands::export_tensors(weights, made, {}, scratch / "a.onnx"), InputError);
}

}  // namespace swav::test
