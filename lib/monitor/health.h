#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "methods/method.h"
#include "monitor/loss_meter.h"
#include "monitor/metrics_file.h"

namespace swav::monitor {

// Metrics of a run that need no labels, from the embeddings of every global batch since the last
// line. Like the loss meter, its sums stay on the device and are part of the state.
class Health {
 public:
  struct Reading {
    double steps = 0;  // accepted ones
    int64_t batch_size = 0;
    double loss = 0;
    double ln_k = 0;
    double spread = 0;  // root mean square distance of a batch's embeddings from their mean
    std::optional<double> agreement;  // correlation between two crops of one image
    double rankme = 0;
    std::optional<double> entropy;  // in nats, of how the images divide among the prototypes
    int64_t prototypes_in_use = 0;
    std::span<const std::string_view> own_names;  // of the method's averaged metrics
    std::vector<double> own;

    Fields fields() const;
    std::string text() const;  // for a log line
  };

  Health(const methods::Method& method, int64_t feature_dim, const dist::Group& ranks, State& state,
         at::Device device);

  // After each step, on all ranks together.
  void add(const StepResult& result);

  // Waits for the device, and starts the next line. Nothing if no step has counted since the last.
  std::optional<Reading> take();

 private:
  const methods::Method& method_;
  const dist::Group& ranks_;
  at::Tensor sums_;
  at::Tensor gram_;    // the first crop's embeddings times themselves: [dimensions, dimensions]
  at::Tensor counts_;  // of the images nearest to each prototype; undefined if there are none
  at::Tensor own_;     // sums of the method's averaged metrics, likewise
};

}  // namespace swav::monitor
