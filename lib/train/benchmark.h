#pragma once

#include "train/job.h"

// Timings of the code that training runs, with full-size crops. Each sample lasts at least
// `seconds`, after a warm-up.
namespace swav::train {

struct Sampling {
  int samples = 5;
  double seconds = 1;
  bool is_first_epoch = false;  // of the loader, in place of those
};

// Images a second.
struct Rate {
  double median = 0;
  double least = 0;
  double most = 0;
};

// The loader alone. With `cached`, every image that fits data.cache_gb is decoded beforehand.
Rate time_loader(const Job& job, int workers, bool cached, Sampling sampling);

// The same over all of one epoch with no warm-up, which for remote images includes fetching them.
Rate time_first_epoch(const Job& job, int workers);

// Steps on one batch, with no loader running. Throws if they do not update the weights.
Rate time_steps(const Job& job, const dist::World& world, const device::Hardware& hardware,
                Sampling sampling);

// A few steps of this process alone with the loader running, as at the start of a run.
Rate time_training(const Job& job, const device::Hardware& hardware);

// Inference throughput in images a second, over a few batches.
double time_inference(const model::Model& model, const dataset::ImageSet& images,
                      const device::Hardware& hardware);

}  // namespace swav::train
