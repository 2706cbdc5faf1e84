#include "optim/options.h"

#include <cmath>

namespace swav::optim {
namespace {

using config::above;
using config::at_least;

void read_larc(config::Section section, LarcOptions& larc) {
  section.read("trust", larc.trust, "Trust coefficient: the update's norm over the weight's",
               above(0));
  section.read("clip", larc.clip, "Never exceed the scheduled learning rate");
  section.read("norm_and_bias", larc.norm_and_bias, "Apply LARC to norm layers and biases too");
}

}  // namespace

void Options::read(config::Section section) {
  section.choose("name", name, "The optimiser (optimizer)", {"sgd", "adam", "adamw", "muon"});
  section.read("lr", lr, "The learning rate after warm-up", at_least(0));
  section.choose(
      "lr_scaling", lr_scaling,
      "Scale the learning rate by train.batch_size / reference_batch, or its square root",
      {"none", "linear", "sqrt"});
  section.read("reference_batch", reference_batch, "The batch size that lr is meant for",
               at_least(1));
  section.read("lr_multipliers", lr_multipliers,
               "Learning rate factors by parameter name prefix; the longest match applies",
               at_least(0));
  section.read("layer_decay", layer_decay,
               "Layer-wise learning rate decay: in a transformer, each block has this share of the "
               "next one's learning rate",
               {.low = 0, .high = 1, .excludes_low = true});
  section.read("momentum", momentum, "The momentum of SGD or Muon", config::fraction);
  section.read("nesterov", nesterov, "Use Nesterov momentum");
  section.read("betas", betas, "Adam's decay rates for its two moments", config::fraction);
  section.read("eps", eps, "Adam's epsilon", above(0));
  section.read("weight_decay", weight_decay, "Weight decay; decoupled for adamw", at_least(0));
  section.read("final_weight_decay", final_weight_decay,
               "The weight decay moves to this on a cosine; null keeps it constant", at_least(0));
  section.read("decay_norm_and_bias", decay_norm_and_bias,
               "Apply weight decay to norm layers and biases too");
  section.optional_section("larc", larc, "Layer-wise adaptive learning rates (LARC, LARS)",
                           read_larc);
  section.read("clip_gradients", clip_gradients, "Gradient clipping: the largest global norm",
               above(0));
  section.read("loss_scale", loss_scale, "A fixed loss scale for fp16; auto is dynamic", above(0));

  if (nesterov && name == Name::sgd && momentum == 0) {
    section.reject("nesterov", "needs momentum; set optim.momentum to 0.9, or this to false");
  }
  if (final_weight_decay && weight_decay == 0)
    section.reject("final_weight_decay", "needs an optim.weight_decay above 0 to start from");
  if (name == Name::muon && clip_gradients) {
    section.reject("clip_gradients", "does not suit muon, which normalises its updates; remove it");
  }
}

double Options::batch_factor(int64_t batch_size) const {
  if (lr_scaling == Scaling::none) return 1;
  const double ratio = static_cast<double>(batch_size) / reference_batch;
  return lr_scaling == Scaling::linear ? ratio : std::sqrt(ratio);
}

double Options::lr_multiplier(std::string_view parameter) const {
  double multiplier = 1;
  // The map's order puts a prefix before its longer forms.
  for (const auto& [prefix, factor] : lr_multipliers) {
    if (parameter.starts_with(prefix)) multiplier = factor;
  }
  return multiplier;
}

}  // namespace swav::optim
