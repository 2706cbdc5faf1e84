#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "config/section.h"

namespace swav::optim {

struct LarcOptions {
  double trust = 0.001;
  bool clip = false;
  bool norm_and_bias = true;
};

// The config section `optim`.
struct Options {
  enum class Name { sgd, adam, adamw, muon };
  enum class Scaling { none, linear, sqrt };

  Name name = Name::sgd;
  double lr = 0.6;
  Scaling lr_scaling = Scaling::none;
  int64_t reference_batch = 256;
  std::map<std::string, double> lr_multipliers;
  double layer_decay = 1;
  double momentum = 0.9;
  bool nesterov = false;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-6;
  std::optional<double> final_weight_decay;
  bool decay_norm_and_bias = true;
  std::optional<LarcOptions> larc = LarcOptions{};
  std::optional<double> clip_gradients;
  config::Auto<double> loss_scale;

  void read(config::Section section);

  bool is_adam() const { return name == Name::adam || name == Name::adamw; }

  // The learning rate's factor under lr_scaling.
  double batch_factor(int64_t batch_size) const;

  // The value of the longest prefix in lr_multipliers, or 1.
  double lr_multiplier(std::string_view parameter) const;
};

}  // namespace swav::optim
