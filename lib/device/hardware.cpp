#include "device/hardware.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <dlfcn.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "device/memory.h"
#include "gpu/gpu.h"
#include "kernels/convolution/convolution.h"
#include "ops/kernel_choice.h"

namespace swav::device {
namespace {

// Whether another process runs for several milliseconds, or the kernel does not say.
bool has_busy_neighbour() {
  for (int look = 0; look < 10; ++look) {
    double average = 0;
    int running = 0;
    std::ifstream("/proc/loadavg") >> average >> average >> average >> running;
    if (running == 1) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

c10::ScalarType choose_type(Precision precision, c10::Device device) {
  if (precision == Precision::fp32) return c10::kFloat;
  if (precision == Precision::bf16) return c10::kBFloat16;
  return precision == Precision::fp16 ? c10::kHalf : fastest_type(device);
}

void tune_gpu(const Options& options) {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(options.tf32);
  context.setAllowTF32CuDNN(options.tf32);
  // A ViT's last block asks for one query, for which cuDNN's attention has given wrong outputs
  // (pytorch#193893) and NaN gradients (cudnn-frontend#1072).
  context.setSDPUseCuDNN(false);
  if (!options.deterministic) return;
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*overwrite=*/0);
  context.setDeterministicCuDNN(true);
  context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);
}

void check_kernels(c10::Device device) {
  const std::vector<std::string> failed = ops::self_check(device);
  if (failed.empty()) return;
  // Every rank logs this, since each has a GPU of its own.
  log::write(log::Level::rank_warning,
             fmt::format("these fused kernels failed their start-up check on {}, so their slower "
                         "reference implementations run instead: {}. Please report this with the "
                         "output of --version",
                         device.str(), fmt::join(failed, ", ")));
}

}  // namespace

void Options::read(config::Section root) {
  root.choose("device", kind, "Where to compute; auto takes a GPU if there is one",
              {"auto", "cpu", "cuda"})
      .harmless();
  root.choose("precision", precision,
              "bf16 and fp16 are mixed precision (AMP); auto is the hardware's fastest",
              {"auto", "fp32", "bf16", "fp16"});
  root.read("tf32", tf32, "Allow TF32 in a GPU's float32 matmuls and convolutions").harmless();
  root.choose("kernels", kernels, "twins runs each fused kernel's reference implementation",
              {"fused", "twins"})
      .harmless();
  root.read("deterministic", deterministic,
            "Make GPU runs reproducible bit for bit, which is slower; CPU runs always are")
      .harmless();
}

std::string Hardware::text() const {
  const std::string name =
      device.is_cuda() ? fmt::format(" ({})", gpu::cuda().properties(device.index()).name) : "";
  const char* half = type == c10::kHalf ? "fp16" : "bf16";
  return fmt::format("{}{} in {}, {}, {}", device.str(), name, type == c10::kFloat ? "fp32" : half,
                     count_of(threads, "thread"), count_of(workers, "loader worker"));
}

void choose_spinning() {
  if (std::getenv("OMP_WAIT_POLICY") || std::getenv("KMP_BLOCKTIME")) return;
  const std::string time = has_busy_neighbour() ? "5us" : "200ms";
  // The ranks that this process starts would take each other for neighbours.
  setenv("KMP_BLOCKTIME", time.c_str(), /*overwrite=*/1);
  // OpenMP may have read its environment before main. Only LLVM's and Intel's can be told later.
  if (void* set_defaults = dlsym(RTLD_DEFAULT, "kmp_set_defaults"))
    reinterpret_cast<void (*)(const char*)>(set_defaults)(("KMP_BLOCKTIME=" + time).c_str());
}

c10::Device choose_device(Kind kind, const launch::Placement& placement) {
  if (kind == Kind::cpu) return c10::kCPU;
  if (const int visible = gpu::count(); visible > 0) {
    const int index = placement.gpu_index(visible);
    gpu::cuda().select(index);
    return {c10::kCUDA, static_cast<c10::DeviceIndex>(index)};
  }
  if (kind == Kind::cuda)
    throw InputError("device is cuda, but no GPU is usable: {}", gpu::why_none());
  if (launch::allocation_has_gpus()) {
    throw InputError(
        "this allocation has GPUs, but none is usable: {}. To use its CPUs all the "
        "same, set device=cpu",
        gpu::why_none());
  }
  if (gpu::has_driver()) log::warn("using the CPU, since no GPU is usable: {}", gpu::why_none());
  return c10::kCPU;
}

c10::ScalarType fastest_type(c10::Device device) {
  if (device.is_cuda()) {
    return gpu::cuda().properties(device.index()).compute_capability >= 80 ? c10::kBFloat16
                                                                           : c10::kHalf;
  }
  return device.is_cpu() && kernels::has_bfloat16() ? c10::kBFloat16 : c10::kFloat;
}

Hardware set_up(const Options& options, c10::Device device, int cpus) {
  // A GPU needs one thread to launch kernels, and the rest of the CPUs to feed it.
  const Hardware hardware{
      .device = device,
      .type = choose_type(options.precision, device),
      .threads = options.threads.value_or(device.is_cpu() ? cpus : 1),
      .workers = options.workers.value_or(device.is_cpu() ? (cpus + 3) / 4 : std::max(1, cpus - 1)),
      .autotunes = !device.is_cpu() && !options.deterministic};
  at::set_num_threads(hardware.threads);
  ops::force_references(options.kernels == Kernels::references);
  if (device.is_cpu()) use_arena();
  if (!device.is_cpu()) tune_gpu(options);
  if (options.kernels == Kernels::fused) check_kernels(device);
  return hardware;
}

Autotuning::Autotuning(const Hardware& hardware) {
  at::globalContext().setBenchmarkCuDNN(hardware.autotunes);
}

Autotuning::~Autotuning() { at::globalContext().setBenchmarkCuDNN(false); }

}  // namespace swav::device
