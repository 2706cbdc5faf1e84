#include "weights/weights.h"

#include <cmath>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "formats/pytorch_file.h"
#include "model/family.h"
#include "tests/checkpoint/fixtures.h"
#include "tests/support/scratch.h"

namespace swav::model {
namespace {

using weights::load_weights;
using weights::Weights;

using Catch::Matchers::ContainsSubstring;
using checkpoint::checkpoint_path;
using test::ramp;

formats::Tensors network(double first) {
  return {{"conv1.weight", ramp({2, 3}, first)},
          {"bn1.num_batches_tracked", ramp({}, first).to(at::kLong)},
          {"layer1.0.conv1.weight", ramp({2, 2}, first)},
          {"projection_head.0.weight", ramp({4, 2}, first)},
          {"projection_head.3.weight", ramp({2, 4}, first)},
          {"prototypes.weight", ramp({5, 2}, first)}};
}

State state_with(const formats::Tensors& tensors) {
  State state;
  for (const auto& [name, tensor] : tensors) {
    const bool is_head = name.starts_with("pro");
    state.add({name,
               tensor,
               State::Role::parameter,
               {},
               is_head ? State::Part::head : State::Part::backbone});
  }
  state.add({"optim.momentum", ramp({2})});
  return state;
}

bool same(const formats::Tensors& got, const formats::Tensors& want) {
  return std::ranges::equal(got, want, [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.equal(b.second);
  });
}

}  // namespace

TEST_CASE("a run folder or a checkpoint gives the model alone, with its metadata") {
  const test::Scratch scratch;
  checkpoint::Store store(scratch.path(), {}, 1);
  store.save(state_with(network(1)), {4, "seed: 2", {{"arch", "resnet10"}}});
  store.wait();
  for (const fs::path& source : {scratch.path(), checkpoint_path(scratch.path(), 4)}) {
    const Weights weights = read_weights(source);
    CHECK(same(weights.tensors, network(1)));
    CHECK(weights.metadata == formats::Metadata{{"arch", "resnet10"}});
    CHECK(weights.config == "seed: 2");
  }
  test::flip_bit(checkpoint_path(scratch.path(), 4), 1);
  CHECK_THROWS_WITH(read_weights(checkpoint_path(scratch.path(), 4)), ContainsSubstring("damaged"));
}

TEST_CASE("weight files are told by their contents, and lose their prefixes") {
  const test::Scratch scratch;
  const std::string prefix = GENERATE("", "module.", "module.backbone.");
  formats::Tensors prefixed;
  for (const auto& [name, tensor] : network(1)) prefixed[prefix + name] = tensor;
  formats::write_safetensors(scratch / "a.pth", prefixed);
  formats::write_pytorch_file(scratch / "a.safetensors", prefixed);
  CHECK(same(read_weights(scratch / "a.pth").tensors, network(1)));
  CHECK(same(read_weights(scratch / "a.safetensors").tensors, network(1)));
}

TEST_CASE("of several backbones the trained one is taken, with the head beside it") {
  const test::Scratch scratch;
  const auto [online, other] = GENERATE(table<std::string, std::string>({
      {"state_dict.module.encoder_q.", "state_dict.module.encoder_k."},
      {"online_network.", "target_network."},
      {"net.backbone.", "net.backbone_momentum."},
      {"model.", "best."},
      {"", "teacher."},
  }));
  const std::string outer = online.substr(0, online.rfind('.', online.size() - 2) + 1);
  formats::Tensors both;
  for (const auto& [name, tensor] : network(1))
    both[(name.starts_with("pro") ? outer : online) + name] = tensor;
  for (const auto& [name, tensor] : network(2)) both[other + name] = tensor;
  formats::write_safetensors(scratch / "a", both);
  const formats::Tensors found = read_weights(scratch / "a").tensors;
  for (const auto& [name, tensor] : network(1)) CHECK(found.at(name).equal(tensor));
}

TEST_CASE("where the choice is not clear, the backbones are listed and one can be named") {
  const test::Scratch scratch;
  formats::Tensors both;
  for (const auto& [name, tensor] : network(1)) both["student.module." + name] = tensor;
  for (const auto& [name, tensor] : network(2)) both["teacher." + name] = tensor;
  formats::write_safetensors(scratch / "a#1", both);
  CHECK_THROWS_WITH(read_weights(scratch / "a#1"),
                    ContainsSubstring("`student.module`, `teacher`; name one"));
  CHECK(same(read_weights(scratch / "a#1#student").tensors, network(1)));
  CHECK(same(read_weights(scratch / "a#1#teacher").tensors, network(2)));
  CHECK_THROWS_WITH(read_weights(scratch / "a#1#tutor"),
                    ContainsSubstring("no backbone under `tutor`"));

  for (const auto& [name, tensor] : network(1)) both["teacher." + name] = tensor;
  formats::write_safetensors(scratch / "alike", both);
  CHECK(same(read_weights(scratch / "alike").tensors, network(1)));
}

TEST_CASE("a ResNet is found under nn.Sequential's names and transformers'") {
  const test::Scratch scratch;
  using Names = std::map<std::string, std::string>;
  const Names names =
      GENERATE(Names{{"backbone.0.weight", "conv1.weight"},
                     {"backbone.1.running_var", "bn1.running_var"},
                     {"backbone.4.0.conv1.weight", "layer1.0.conv1.weight"},
                     {"backbone.7.0.conv1.weight", "layer4.0.conv1.weight"},
                     {"fc.weight", "fc.weight"}},
               Names{{"0.0.weight", "conv1.weight"},
                     {"0.3.0.conv1.weight", "layer1.0.conv1.weight"},
                     {"0.6.0.conv1.weight", "layer4.0.conv1.weight"}},
               Names{{"0.0.weight", "conv1.weight"},
                     {"0.1.bias", "bn1.bias"},
                     {"1.0.conv1.weight", "layer1.0.conv1.weight"},
                     {"4.0.conv1.weight", "layer4.0.conv1.weight"}},
               Names{{"resnet.embedder.embedder.convolution.weight", "conv1.weight"},
                     {"resnet.embedder.embedder.normalization.bias", "bn1.bias"},
                     {"resnet.encoder.stages.2.layers.11.layer.1.convolution.weight",
                      "layer3.11.conv2.weight"},
                     {"resnet.encoder.stages.0.layers.0.shortcut.normalization.weight",
                      "layer1.0.downsample.1.weight"}});
  formats::Tensors theirs;
  formats::Tensors ours;
  for (const auto& [their, our] : names)
    theirs[their] = ours[our] = ramp({1, 1, 1, 2}, ours.size());
  formats::write_safetensors(scratch / "a", theirs);
  CHECK(same(read_weights(scratch / "a").tensors, ours));
}

TEST_CASE("a folder from transformers is read, unless its config moves the strides") {
  const test::Scratch scratch;
  formats::write_safetensors(scratch / "model.safetensors",
                             {{"embedder.embedder.convolution.weight", ramp({2})}});
  scratch.write("config.json", R"({"downsample_in_bottleneck": false})");
  CHECK(read_weights(scratch.path()).tensors.contains("conv1.weight"));
  scratch.write("config.json", R"({"downsample_in_bottleneck": true})");
  CHECK_THROWS_WITH(read_weights(scratch.path()), ContainsSubstring("downsample_in_bottleneck"));
}

TEST_CASE("what is not a ResNet's weights is refused by name") {
  const test::Scratch scratch;
  formats::write_safetensors(scratch / "vit", {{"cls_token", ramp({2})}});
  CHECK_THROWS_WITH(read_weights(scratch / "vit"), ContainsSubstring("such as cls_token"));
  CHECK_THROWS_WITH(read_weights(scratch.write("a.pth", "<html>404 Not Found</html>")),
                    ContainsSubstring("a.pth is neither"));
  CHECK_THROWS_AS(read_weights(scratch / "absent"), InputError);
}

TEST_CASE("a head is loaded only if all of it fits") {
  Weights weights{.tensors = network(1)};
  weights.tensors.erase("bn1.num_batches_tracked");
  weights.tensors["conv1.weight"] = ramp({2, 3}, 1).to(at::kHalf);
  weights.tensors["projection_head.3.weight"] = ramp({3, 4});
  weights.tensors["fc.bias"] = ramp({9});
  const formats::Tensors model = network(50);
  CHECK(load_weights(weights, state_with(model)).summary() ==
        "loaded backbone (2 tensors), prototypes (1 tensor); "
        "left fresh, as the file has none to fit: projection_head (2 tensors); "
        "skipped in the file: fc (1 tensor), projection_head (2 tensors)");

  formats::Tensors expected = network(50);
  for (const char* name : {"conv1.weight", "layer1.0.conv1.weight", "prototypes.weight"})
    expected[name] = network(1)[name];
  CHECK(same(model, expected));
}

TEST_CASE("a backbone that does not fit is refused, and nothing is loaded") {
  const auto [name, tensor, cause] = GENERATE(table<std::string, at::Tensor, std::string>({
      {"layer1.0.conv1.weight", {}, "is missing"},
      {"layer1.0.conv1.weight", ramp({4, 4}), "has the shape [4, 4], not [2, 2]"},
      {"layer1.0.conv1.weight", ramp({2, 2}, NAN), "is not finite"},
      {"layer1.1.conv1.weight", ramp({2, 2}), "is not in the model"},
  }));
  Weights weights{.tensors = network(1)};
  weights.tensors.erase(name);
  if (tensor.defined()) weights.tensors[name] = tensor;
  const formats::Tensors model = network(50);
  CHECK_THROWS_WITH(load_weights(weights, state_with(model)),
                    ContainsSubstring(name + " " + cause));
  CHECK(same(model, network(50)));
}

}  // namespace swav::model
