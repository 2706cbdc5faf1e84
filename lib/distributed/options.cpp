#include "distributed/options.h"

namespace swav::dist {

void Options::read(config::Section section) {
  section
      .read("timeout", timeout, "How long to wait for a rank that has not arrived or has stalled",
            config::clock_time)
      .harmless();
  section.choose("gradient_precision", gradient_precision,
                 "In what the ranks average gradients; bfloat16 halves the traffic and is inexact",
                 {"float32", "bfloat16"});
  section.read("bucket_megabytes", bucket_megabytes,
               "How many gradients to collect before sending them during the backward pass",
               config::above(0));
  section
      .read("connect_alone", connect_alone,
            "Make every collective with one rank too, so that a single card can test NCCL")
      .harmless();
}

}  // namespace swav::dist
