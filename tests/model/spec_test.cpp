#include "model/spec.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/models.h"

namespace swav::model {
namespace {

using Catch::Matchers::ContainsSubstring;

// Tensors that have only shapes.
weights::Weights bare_weights(const std::string& yaml, bool with_head = false) {
  Model model = test::make_model(yaml, at::kMeta);
  if (with_head) model.attach_projection({{"prototypes.weight", 7}});
  weights::Weights weights{.file = "bare.pth", .family = model.spec.options.family->name};
  for (const State::Entry& entry : model.state.entries())
    weights.tensors[entry.name] = entry.tensor;
  return weights;
}

}  // namespace

TEST_CASE("every architecture is told from its tensors alone") {
  for (const Family& family : families()) {
    for (const std::string& arch : family.architectures) {
      CAPTURE(arch);
      const weights::Weights weights = bare_weights("arch: " + arch);
      const Model found(spec_of(weights), at::kMeta);
      REQUIRE(found.state.entries().size() == weights.tensors.size());
      CHECK(std::ranges::all_of(found.state.entries(), [&](const State::Entry& entry) {
        return entry.tensor.sizes() == weights.tensors.at(entry.name).sizes();
      }));
      CHECK(projection_keys(weights).empty());
      const Spec& spec = found.spec;
      CHECK((spec.view.size == 224 && spec.view.is_whole() && spec.stddev[0] == 0.229));
    }
  }
}

TEST_CASE("so are the stem, the norm and each kind of head") {
  const auto [hidden, has_norm] = GENERATE(table<int, bool>({{0, true}, {9, true}, {9, false}}));
  const weights::Weights weights =
      bare_weights(fmt::format("{{arch: resnet10, stem: small, norm: group, hidden_dim: {}, "
                               "feature_dim: 5, head_batch_norm: {}}}",
                               hidden, has_norm),
                   /*with_head=*/true);
  Model found(spec_of(weights), at::kMeta);
  CHECK(found.metadata().at("stem") == "small");
  CHECK(found.metadata().at("norm") == "group");
  CHECK(found.spec.options.hidden_dim == hidden);
  CHECK(found.spec.options.head_batch_norm == has_norm);
  recognise_projection(weights, found);
  CHECK(found.head->outputs.embedding == 5);
  CHECK(found.head->outputs.clusters == 7);
}

TEST_CASE("weights without a preprocessing record keep the view and the decoding that they had") {
  weights::Weights weights = bare_weights("arch: resnet10");
  weights.metadata = {{"weights_version", "1"}};
  const Spec cropped = spec_of(weights);
  CHECK((!cropped.view.is_whole() && cropped.view.resize == 256));
  CHECK(cropped.reading.decoding.is_scaled_alone());
  weights.metadata.insert({{"stretch", "true"}, {"resize", "224"}});
  CHECK(spec_of(weights).view.is_whole());
  CHECK(spec_of(weights, {{"view", "center"}}).view.resize == 256);
}

TEST_CASE("metadata beats the usual values, and flags beat metadata") {
  weights::Weights weights = bare_weights("{arch: resnet10, stem: small}");
  weights.metadata = {{"stem", "small_pool"}, {"image_size", "32"}, {"mean", "[0.1, 0.2, 0.3]"}};
  const Spec found = spec_of(weights, {{"image_size", "448"}, {"view", "center"}});
  CHECK(found.metadata().at("stem") == "small_pool");
  CHECK(found.mean[2] == 0.3);
  CHECK(found.view.resize == 512);
  CHECK_THROWS_WITH(spec_of(weights, {{"resize", "31"}}), ContainsSubstring("resize"));
  weights.tensors.erase("layer3.0.conv1.weight");
  CHECK_THROWS_WITH(spec_of(weights), ContainsSubstring("stages of 1, 1, 0, 1 blocks"));
}

}  // namespace swav::model
