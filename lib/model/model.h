#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "model/head.h"
#include "model/spec.h"

namespace swav::model {

// A backbone and a head, with the state that holds their tensors. Training and every command
// assemble theirs here.
class Model {
 public:
  // The backbone, with first weights from `seed`, or else arbitrary ones for a file to replace. On
  // the meta device it takes no memory.
  Model(Spec model_spec, at::Device device, std::optional<uint64_t> seed = 0);

  // Where a head makes its tensors.
  Scope head_scope() { return {state, device_, seed_, State::Part::head}; }

  template <typename H>
  const H& attach(std::unique_ptr<H> made) {
    const H& attached = *made;
    head = std::move(made);
    return attached;
  }

  const PrototypeHead& attach_projection(const std::vector<PrototypeHead::Prototypes>& sets = {}) {
    return attach(
        std::make_unique<PrototypeHead>(head_scope(), spec.options, backbone->features(), sets));
  }

  // Each of `views` is as a device::Batch has it, and goes through the backbone on its
  // own. The pooled features are [images, crops of all views, features]. Any others are the first
  // view's, with an image's crops in consecutive rows.
  Features encode(std::span<const at::Tensor> views, Pass& pass, Want want = Want::pooled) const;

  // Copies the weights in, all but a classifier that was trained on other classes. For bands, RGB
  // filters go to those that stand for red, green and blue, and the others start at 0.
  LoadReport start_from(Weights weights, const dist::Group& ranks) const;

  // Whether the weights with this metadata name classes, and not the head's.
  bool has_other_classes(const formats::Metadata& theirs) const;

  formats::Metadata metadata() const;

  // All that a file needs to give this backbone again.
  formats::Metadata backbone_metadata() const;
  formats::Tensors backbone_tensors() const;
  int64_t parameter_count() const;

  // The values that the backbone computes for one image, as a measure of its cost.
  int64_t cost() const { return backbone->activations(spec.view.size); }

  Spec spec;
  State state;
  std::unique_ptr<Backbone> backbone;
  std::unique_ptr<Head> head;             // null for a bare backbone
  formats::Metadata origin;               // of loaded weights, as origin.h has it
  fs::path file;                          // that they were in
  std::optional<std::string> run_config;  // if that was a checkpoint
  std::string training_record;  // the files that `fit` learned from; see eval::record_of()

 private:
  at::Device device_;
  std::optional<uint64_t> seed_;
};

// Views of bands as the RGB of their false colours. Those of RGB stay as they are.
at::Tensor false_colour(const at::Tensor& views, const image::Reading& reading);

// Attaches its kind of head to the model, if the weights hold one.
using HeadRecogniser = void (*)(const Weights& weights, Model& model);

void recognise_projection(const Weights& weights, Model& model);

// The model that the weights hold, with the first of `heads` that they have all of, ready to be
// applied. It says what it loaded. Throws InputError if the backbone is incomplete.
Model load_model(const Weights& weights, const Overrides& overrides,
                 std::span<const HeadRecogniser> heads, at::Device device);

}  // namespace swav::model
