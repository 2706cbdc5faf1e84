#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"
#include "checkpoint/store.h"
#include "tests/support/tensors.h"

namespace swav::test {

inline void flip_bit(const fs::path& file, int64_t offset_from_end) {
  std::string bytes = read_file(file);
  bytes.at(bytes.size() - offset_from_end) ^= 1;
  write_atomically(file, bytes);
}

// One weight and one internal tensor, whose values tell the step.
inline State state_at(int64_t step) {
  State state;
  state.add({"conv1.weight", ramp({2, 3}, step), State::Role::parameter});
  state.add({"optim.momentum", ramp({4}, -step)});
  return state;
}

inline void save_steps(const fs::path& run, const std::vector<int64_t>& steps,
                       const checkpoint::Options& options = {}) {
  checkpoint::Store store(run, options, /*steps_per_epoch=*/2);
  for (const int64_t step : steps) store.save(state_at(step), {.step = step});
  store.wait();
}

}  // namespace swav::test
