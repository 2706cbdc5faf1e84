#include <fmt/format.h>
#include <hwy/base.h>
#include <opencv2/core/utility.hpp>
#include <torch/version.h>

#include "apps/swav-train/commands.h"
#include "checkpoint/format.h"
#include "gpu/gpu.h"

namespace swav::app {

std::string version_text() {
  std::string text = fmt::format(
      "swav-train {} (checkpoint format {})\nLibTorch {}\nOpenCV {}\nHighway {}.{}.{}\nyaml-cpp "
      "{}\n"
      "CLI11 {}\nfmt {}.{}.{}\n{}",
      SWAV_VERSION, checkpoint::format_version, TORCH_VERSION, cv::getVersionString(), HWY_MAJOR,
      HWY_MINOR, HWY_PATCH, SWAV_YAML_VERSION, CLI11_VERSION, FMT_VERSION / 10000,
      FMT_VERSION / 100 % 100, FMT_VERSION % 100, gpu::versions());
  text.pop_back();
  return text;
}

}  // namespace swav::app
