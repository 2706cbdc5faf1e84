#include "distributed/options.h"

namespace swav::dist {

void Options::read(config::Section section) {
  section
      .read("timeout", timeout, "How long to wait for a rank that has not arrived or has stalled",
            config::clock_time)
      .harmless();
  section.choose("gradient_precision", gradient_precision,
                 "Type of the gradient all-reduce; bfloat16 halves the traffic and is inexact",
                 {"float32", "bfloat16"});
  section.read("bucket_megabytes", bucket_megabytes,
               "Size of the gradient buckets that are all-reduced during the backward pass",
               config::above(0));
  section
      .read("connect_alone", connect_alone,
            "Run the collectives even with one rank, so that a single GPU can test NCCL")
      .harmless();
}

}  // namespace swav::dist
