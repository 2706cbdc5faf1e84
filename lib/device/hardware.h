#pragma once

#include <string>

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include "config/section.h"
#include "launch/placement.h"

namespace swav::device {

enum class Kind { automatic, cpu, cuda };
enum class Precision { automatic, fp32, bf16, fp16 };
enum class Kernels { fused, references };

struct Options {
  Kind kind = Kind::automatic;
  Precision precision = Precision::automatic;
  bool tf32 = true;
  Kernels kernels = Kernels::fused;
  bool deterministic = false;
  config::Auto<int> threads;  // train.threads
  config::Auto<int> workers;  // data.workers

  // Reads the keys at the top of a config, which are all but the last two.
  void read(config::Section root);
};

// What this rank computes with.
struct Hardware {
  c10::Device device = c10::kCPU;
  c10::ScalarType type = c10::kFloat;  // of activations; weights are always float32
  int threads = 1;
  int workers = 1;
  bool autotunes = false;

  std::string text() const;
};

// Sets how long idle OpenMP threads spin, unless the user has. On a busy machine they sleep soon,
// to free a core for the thread that they wait for. On an idle one, waking them would only cost
// time. Call it before any parallel work.
void choose_spinning();

// This rank's device, made current. Throws InputError if a GPU is expected and unusable.
c10::Device choose_device(Kind kind, const launch::Placement& placement);

// The fastest type of activations on this device.
c10::ScalarType fastest_type(c10::Device device);

// Resolves each `auto`, and sets this process up for it: threads, allocator, cuDNN and kernels.
Hardware set_up(const Options& options, c10::Device device, int cpus);

// While it lives, cuDNN times its algorithms for each new shape and keeps the fastest. That pays
// only in training steps, whose shapes repeat, and the winner may differ from one process to the
// next.
class Autotuning {
 public:
  explicit Autotuning(const Hardware& hardware);
  Autotuning(const Autotuning&) = delete;
  Autotuning& operator=(const Autotuning&) = delete;
  ~Autotuning();
};

}  // namespace swav::device
