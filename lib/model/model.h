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
  // The backbone, with initial weights from `seed`, or else arbitrary ones for a file to replace.
  // On the meta device it takes no memory.
  Model(Spec model_spec, at::Device device, std::optional<uint64_t> seed = 0);

  // Where a head makes its tensors.
  nn::Scope head_scope() { return {state, device_, seed_, State::Part::head}; }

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

  // Takes in a network that no gradient reaches, such as a teacher. Its tensors join the state as
  // `NAME.*`, so checkpoints hold them. The one that `stands_for_model` is scored and exported in
  // this one's place, and must have the same backbone.
  const Model& add_network(const std::string& name, Model network, bool stands_for_model = false);

  // That one, or else this.
  const Model& scored() const { return scored_.empty() ? *this : *networks_.at(scored_); }

  // Whether an entry of the state is a weight of this network or of the scored one.
  bool is_weight(const State::Entry& entry) const {
    return entry.role != State::Role::internal ||
           (!scored_.empty() && entry.name.starts_with(scored_ + '.'));
  }

  // What the backbone is given for a view, as a device::Batch has it.
  at::Tensor input_of(const at::Tensor& view, at::ScalarType type) const;

  // Each of `views` is as a device::Batch has it, and goes through the backbone on its
  // own. The pooled features are [images, crops of all views, features]. Any others are the first
  // view's, with an image's crops in consecutive rows. Any masks are one for each view.
  Features encode(std::span<const at::Tensor> views, nn::Pass& pass, Want want = Want::pooled,
                  std::span<const nn::Masking> masks = {}) const;

  // Copies the weights in, all but a classifier that was trained on other classes. For bands, RGB
  // filters go to those that stand for red, green and blue, and the others start at 0.
  weights::LoadReport start_from(weights::Weights weights, const dist::Group& ranks) const;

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
  fs::path working_directory;             // that its relative paths start from; empty if unknown
  std::string training_record;  // the files that `fit` learned from; see eval::record_of()

 private:
  at::Device device_;
  std::optional<uint64_t> seed_;
  std::map<std::string, std::unique_ptr<Model>> networks_;
  std::string scored_;
};

// Views of bands as the RGB of their false colours. Those of RGB stay as they are.
at::Tensor false_colour(const at::Tensor& views, const image::Reading& reading);

// Attaches its kind of head to the model, if the weights hold one.
using HeadRecogniser = void (*)(const weights::Weights& weights, Model& model);

void recognise_projection(const weights::Weights& weights, Model& model);

// The model that the weights hold, with the head that `recognise` finds, if they have all of
// it, ready to be applied. It says what it loaded. Throws InputError if the backbone is incomplete.
Model load_model(const weights::Weights& weights, const Overrides& overrides,
                 HeadRecogniser recognise, at::Device device);

}  // namespace swav::model
