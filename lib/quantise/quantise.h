#pragma once

#include <string>

#include "score/score.h"

namespace swav::commands {

// What `export --int8` is asked for.
struct Int8Request {
  fs::path images;  // to calibrate on
  double least_r2 = 0.98;
  ScoreRequest scoring;  // If it names a test set, both precisions are scored on that.
};

// Makes as many of the backbone's layers int8 as keep the model's outputs close to what they were,
// and returns a report of what that costs. The model is on the CPU, and `world` is one process.
std::string convert_to_int8(const Int8Request& request, model::Model& model,
                            const device::Hardware& hardware, const dist::World& world);

}  // namespace swav::commands
