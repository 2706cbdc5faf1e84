// The config files beside published weights.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "formats/safetensors.h"
#include "tests/support/models.h"
#include "tests/support/scratch.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr const char* small_vit =
    "{arch: vit_tiny, embed_dim: 12, depth: 2, patch_size: 4, position_grid: 3}";

formats::Tensors tensors_for(std::string_view yaml, const std::string& prefix = "",
                             uint64_t seed = 0) {
  formats::Tensors tensors;
  for (const auto& [name, tensor] : make_model(yaml, at::kCPU, seed).backbone_tensors())
    tensors[prefix + name] = tensor.detach();
  return tensors;
}

}  // namespace

TEST_CASE("a model whose config changes the computation is refused by name") {
  const auto [yaml, config, cause] = GENERATE(table<std::string, std::string, std::string>(
      {{"arch: resnet10", R"({"architecture": "resnetblur18"})", "resnetblur18"},
       {"arch: resnet10", R"({"architecture": "resnet18", "model_args": {"act_layer": "silu"}})",
        "act_layer"},
       {"arch: resnet10", R"({"architecture": "resnet18", "model_args": {"aa_layer": "blur"}})",
        "aa_layer"},
       {small_vit, R"({"architecture": "vit_base_patch16_clip_quickgelu_224"})", "quickgelu"},
       {small_vit, R"({"architecture": "vit_tiny_patch16_224", "global_pool": "avg"})",
        "global_pool"},
       {small_vit, R"({"model_type": "vit", "hidden_act": "gelu_new"})", "hidden_act"},
       {small_vit, R"({"model_type": "vit", "auto_map": {"AutoModel": "own.Model"}})",
        "auto_map"}}));
  const Scratch scratch;
  const fs::path file = scratch / GENERATE("model.safetensors", "renamed.safetensors");
  formats::write_safetensors(file, tensors_for(yaml));
  scratch.write("config.json", config);
  CHECK_THROWS_WITH(model::read_weights(file),
                    ContainsSubstring("config.json") && ContainsSubstring(cause));
}

TEST_CASE("a weight file uses the config files beside it, unless they are another program's") {
  const Scratch scratch;
  const fs::path file = scratch / "tuned.safetensors";
  formats::write_safetensors(file, tensors_for(small_vit));
  scratch.write("preprocessor_config.json", R"({"image_mean": [0.1, 0.2, 0.3], "size": 12})");
  scratch.write("config.json", R"({"learning_rate": 0.1, "hidden_act": "relu"})");
  CHECK_FALSE(model::read_weights(file).metadata.contains("mean"));
  scratch.write("config.json", R"({"model_type": "vit", "num_attention_heads": 2})");
  const formats::Metadata facts = model::read_weights(file).metadata;
  CHECK(facts.at("heads") == "2");
  CHECK_THAT(facts.at("mean"), ContainsSubstring("0.3"));
  scratch.write("preprocessor_config.json", R"({"do_rescale": false})");
  CHECK_THROWS_WITH(model::read_weights(file), ContainsSubstring("do_rescale"));
}

TEST_CASE("the backbone is found in DINO's and VISSL's checkpoints") {
  const Scratch scratch;
  const auto [wanted, other] = GENERATE(table<std::string, std::string>(
      {{"teacher.backbone.", "student.module.backbone."},
       {"classy_state_dict.base_model.model.trunk._feature_blocks.", ""}}));
  formats::Tensors all = tensors_for("arch: resnet10", wanted, 1);
  if (!other.empty()) all.merge(tensors_for("arch: resnet10", other, 2));
  formats::write_safetensors(scratch / "checkpoint", all);
  CHECK(model::read_weights(scratch / "checkpoint")
            .tensors.at("conv1.weight")
            .equal(all.at(wanted + "conv1.weight")));
}

TEST_CASE("MoCo v3's ViT-S has 12 heads") {
  const Scratch scratch;
  formats::write_safetensors(scratch / "a",
                             tensors_for("{arch: vit_small, depth: 1}", "module.base_encoder."));
  CHECK(model::read_weights(scratch / "a").metadata.at("heads") == "12");
}

TEST_CASE("blocks in chunks are a transformer's blocks") {
  const Scratch scratch;
  const formats::Tensors plain = tensors_for(small_vit);
  formats::Tensors chunked;
  for (const auto& [name, tensor] : plain)
    chunked[name.starts_with("blocks.") ? name.substr(0, 9) + name.substr(7) : name] = tensor;
  formats::write_safetensors(scratch / "a", chunked);
  const weights::Weights weights = model::read_weights(scratch / "a");
  for (const auto& [name, tensor] : plain) CHECK(weights.tensors.at(name).equal(tensor));
}

}  // namespace swav::test
