#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include <c10/core/Device.h>
#include <c10/util/intrusive_ptr.h>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace swav::kernels {
struct Bodies;
}

// All that needs CUDA to compile is in a small library, libswav-cuda.so, so that one program serves
// machines with and without a GPU. It is loaded at the first call here. LibTorch decides only once
// whether it has CUDA, so count() must come before any computation.
namespace swav::gpu {

struct Card {
  std::string name;
  std::string uuid;
  int compute_capability = 0;  // 90 for 9.0
  int64_t bytes = 0;           // of memory
};

// A group of consecutive ranks that is about to connect.
struct GroupPlan {
  c10::intrusive_ptr<c10d::Store> store;  // its own
  int first = 0;                          // in the world
  int rank = 0;                           // in the group
  int size = 0;
  std::chrono::milliseconds timeout{};
};

// What the library implements.
class Cuda {
 public:
  virtual ~Cuda() = default;

  virtual int version() const = 0;  // that it was compiled with: 13000 for 13.0
  virtual std::string nccl_version() const = 0;
  virtual std::string torch_build() const = 0;  // with nvcc's flags; it needs a GPU

  virtual int count() const = 0;  // of the visible GPUs
  virtual std::string why_none() const = 0;
  virtual Card properties(int index) const = 0;

  // Makes that GPU the calling thread's current one.
  virtual void select(int index) const = 0;

  virtual const kernels::Bodies& bodies() const = 0;
  virtual void* current_stream(int index) const = 0;
  virtual c10::intrusive_ptr<c10d::Backend> connect_nccl(const GroupPlan& plan,
                                                         c10::Device device) const = 0;
};

bool has_driver();

// The usable GPUs. Without a driver, nothing is loaded.
int count();

// Why count() is 0, with the remedy.
std::string why_none();

// Throws Error if the library cannot be loaded.
const Cuda& cuda();

// Lines for --version.
std::string versions();

}  // namespace swav::gpu

// The library's one exported symbol.
extern "C" [[gnu::visibility("default")]] const swav::gpu::Cuda* swav_cuda();
