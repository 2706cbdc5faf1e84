#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

#include <ATen/core/Tensor.h>

#include "distributed/world.h"
#include "model/options.h"
#include "model/pass.h"
#include "model/scope.h"
#include "tasks/options.h"

namespace swav::tasks {

// The layers of a labelled task over backbone features, with their loss.
class Head {
 public:
  virtual ~Head() = default;

  // The mean loss of this rank's float32 [images, crops, features], given each image's label.
  virtual at::Tensor loss(const at::Tensor& features, std::span<const int64_t> labels, int64_t step,
                          model::Pass& pass) const = 0;

  // What [images, features] are compared by: float32 rows of unit length.
  virtual at::Tensor embed(const at::Tensor& features, model::Pass& pass) const = 0;
  virtual int64_t embedding_size() const = 0;

  // float32 [images, classes], for this rank's share of the classes and without any margin.
  virtual at::Tensor logits(const at::Tensor& features, model::Pass& pass) const = 0;

  // The ranks that share the classes out, on the device.
  virtual const dist::Group& holders() const { return dist::alone(); }
};

// How many images to ask for the logits of at once, on each holder, to keep them within 256 MB.
inline int64_t images_for_logits(int64_t classes) {
  return std::max<int64_t>((int64_t{64} << 20) / classes, 1);
}

struct HeadContext {
  const HeadOptions& options;
  const model::Options& model;
  model::Scope scope;
  const dist::Group& ranks;  // on the device; these two outlive the head
  const dist::Group& hosts;  // the same ranks on the CPU
  uint64_t seed;
  int64_t features;
  int64_t classes;
};

// torchvision's `fc`, of which every rank has all.
std::unique_ptr<Head> make_linear_head(const HeadContext& context);

// The projection head, and `class_centres` that are sharded over the ranks.
std::unique_ptr<Head> make_margin_head(const HeadContext& context);

inline std::unique_ptr<Head> make_head(const HeadContext& context) {
  return context.options.kind == HeadOptions::Kind::linear ? make_linear_head(context)
                                                           : make_margin_head(context);
}

}  // namespace swav::tasks
