#include <ATen/ops/cosine_similarity.h>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "device/hardware.h"
#include "formats/npy_file.h"
#include "formats/safetensors.h"
#include "model/model.h"
#include "tests/commands/commands.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr int64_t image_count = 100;

struct Embedded {
  std::string said;
  at::Tensor features;
};

Embedded embed(const TinyRun& tiny, const fs::path& source, const Arguments& flags = {}) {
  const Outcome outcome =
      succeed(Arguments{"embed", source, tiny.images(), "-o", tiny / "out"} + flags);
  const at::Tensor features = at::empty({image_count, 32}, at::kFloat);
  formats::NpyReader(tiny / "out/features.npy", image_count, 32)
      .read(0, std::span(features.data_ptr<float>(), features.numel()));
  return {outcome.err, features};
}

void needs_bfloat16() {
  if (device::fastest_type(at::kCPU) != at::kBFloat16) SKIP("it needs a processor with bfloat16");
}

}  // namespace

TEST_CASE("features are in bfloat16 by default, on any ranks, and predictions are not") {
  needs_bfloat16();
  const TinyRun tiny(image_count);
  const fs::path source = tiny / "classifier.safetensors";
  succeed({"fit", tiny.train("run"), tiny.images(), "-o", source, "--pooling", "mean"});
  const Embedded exact = embed(tiny, source, {"--precision", "fp32"});
  CHECK_THAT(exact.said, !ContainsSubstring("embedding in"));
  for (const Arguments& flags : {Arguments{}, Arguments{"--nproc", "2"}}) {
    const Embedded rounded = embed(tiny, source, flags);
    CHECK_THAT(rounded.said, ContainsSubstring("embedding in bf16"));
    CHECK(rounded.features.ne(exact.features).any(1).all().item<bool>());
    CHECK(at::cosine_similarity(rounded.features, exact.features).min().item<double>() > 0.999);
  }

  const auto predictions = [&](const Arguments& flags) {
    succeed(Arguments{"predict", source, tiny.images(), "-o", tiny / "predicted"} + flags);
    return read_file(tiny / "predicted/predictions.csv");
  };
  CHECK(predictions({}) == predictions({"--precision", "fp32"}));
  CHECK(predictions({}) != predictions({"--precision", "auto"}));
}

TEST_CASE("cached float32 features serve the default, and bfloat16's never serve float32") {
  needs_bfloat16();
  const TinyRun tiny(image_count);
  const Arguments cluster{"cluster", tiny.train("run"), tiny.images(), "-k", "3",
                          "-o",      tiny / "out"};
  const Arguments exact = cluster + Arguments{"--precision", "fp32"};
  const auto embeds = [&](const Arguments& command, const std::string& cache) {
    return occurrences(succeed(command, {"SWAV_FEATURES=" + (tiny / cache).string()}).err,
                       "embedded 100 images") == 1;
  };
  CHECK(embeds(cluster, "first"));
  CHECK(!embeds(cluster, "first"));
  CHECK(embeds(exact, "first"));
  CHECK(embeds(exact, "second"));
  CHECK(!embeds(cluster, "second"));
}

TEST_CASE("features stay in float32 if bfloat16 would round away the differences between images") {
  needs_bfloat16();
  const TinyRun tiny(image_count);
  weights::Weights weights = model::read_weights(tiny.train("run"));
  weights.tensors.at("layer4.0.bn2.bias").add_(1000);  // Every cosine is then almost 1.
  const fs::path source = tiny / "offset.safetensors";
  formats::write_safetensors(source, weights.tensors, weights.metadata);
  const Embedded checked = embed(tiny, source);
  CHECK_THAT(checked.said, ContainsSubstring("embedding in fp32"));
  CHECK(checked.features.equal(embed(tiny, source, {"--precision", "fp32"}).features));
}

}  // namespace swav::test
