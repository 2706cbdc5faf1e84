#include "gpu/gpu.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <dlfcn.h>
#include <link.h>

#include "base/error.h"
#include "base/files.h"
#include "gpu/architectures.h"

namespace swav::gpu {
namespace {

struct Loaded {
  const Cuda* cuda = nullptr;
  std::string problem;  // if there is none
};

// It is beside the program, or under an installation's prefix. Empty in a CPU build.
fs::path library_file() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* place : {".", "../lib/swav-train"}) {
    if (const fs::path file = folder / place / "libswav-cuda.so"; fs::exists(file)) return file;
  }
  return {};
}

fs::path libtorch_folder() {
  const link_map* c10 = nullptr;
  dlinfo(dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD), RTLD_DI_LINKMAP, static_cast<void*>(&c10));
  return fs::absolute(c10->l_name).parent_path();
}

// pip's cuSPARSELt looks for the driver in the working directory, unless it is loaded already.
// Without a driver, only --version comes here.
bool open_torch_cuda(const fs::path& file) {
  const auto open = [&] { return dlopen(file.c_str(), RTLD_LAZY | RTLD_GLOBAL) != nullptr; };
  if (has_driver()) return open();
  std::error_code gone;
  const fs::path folder = fs::current_path(gone);
  fs::current_path("/");
  const bool opened = open();
  fs::current_path(folder, gone);
  return opened;
}

std::string dotted(int64_t version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

Loaded load() {
  const fs::path file = library_file();
  if (file.empty()) {
    return {.problem =
                "this is a CPU build, as scripts/build makes on a login node without a driver; "
                "build with scripts/build --cuda"};
  }
  const fs::path torch_cuda = libtorch_folder() / "libtorch_cuda.so";
  if (!fs::exists(torch_cuda)) {
    return {.problem = fmt::format("the PyTorch in {} is for CPUs only; install one with CUDA",
                                   torch_cuda.parent_path().string())};
  }
  if (!open_torch_cuda(torch_cuda)) {
    return {.problem = fmt::format("PyTorch's CUDA does not load: {}; reinstall it", dlerror())};
  }
  void* const library = dlopen(file.c_str(), RTLD_NOW);
  const std::string failure = library ? "" : dlerror();
  const Cuda* cuda =
      library ? reinterpret_cast<decltype(&swav_cuda)>(dlsym(library, "swav_cuda"))() : nullptr;
  const int64_t torchs = at::detail::getCUDAHooks().versionCUDART();
  if (cuda && cuda->version() / 1000 == torchs / 1000) return {.cuda = cuda};
  return {.problem = fmt::format(
              "the kernels were not built for this PyTorch, which has CUDA {} ({}); install the "
              "build of it that a plain pip install gives",
              dotted(torchs), cuda ? "they need CUDA " + dotted(cuda->version()) : failure)};
}

const Loaded& loaded() {
  static const Loaded once = load();
  return once;
}

}  // namespace

bool has_driver() { return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr; }

int count() { return has_driver() && loaded().cuda ? count_supported(cuda()) : 0; }

std::string why_none() {
  if (!has_driver() && !library_file().empty()) {
    return "there is no NVIDIA driver here; run on a node with a GPU";
  }
  return loaded().cuda ? why_unsupported(cuda()) : loaded().problem;
}

const Cuda& cuda() {
  if (!loaded().cuda) throw Error("{}", loaded().problem);
  return *loaded().cuda;
}

std::string versions() {
  if (library_file().empty()) return "built for the CPU only\n";
  if (!loaded().cuda) return fmt::format("no GPU can be used: {}\n", loaded().problem);
  std::string text =
      fmt::format("CUDA {}\nNCCL {}\n", dotted(cuda().version()), cuda().nccl_version());
  if (!has_driver() || cuda().count() == 0) return text;
  return fmt::format("{}LibTorch has kernels for {}\n", text,
                     Architectures(cuda().torch_build()).text());
}

}  // namespace swav::gpu
