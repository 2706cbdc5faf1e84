#include <cstdlib>

#include <nlohmann/json.hpp>
#include <sys/resource.h>

#include "apps/swav-train/arguments.h"
#include "apps/swav-train/commands.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "config/layers.h"
#include "dataset/shapes.h"
#include "device/memory.h"
#include "ops/check/benchmark.h"
#include "train/benchmark.h"
#include "train/checks/footprint.h"
#include "train/checks/memory_check.h"

namespace swav::app {
namespace {

struct BenchArguments {
  std::string part;
  ConfigArguments config;
  LaunchArguments launch;
  train::Sampling sampling;
};

// A step's speed does not depend on the pictures, so it may be timed without any.
class GeneratedImages {
 public:
  explicit GeneratedImages(int64_t count) {
    std::string pattern = fs::temp_directory_path() / "swav-bench-XXXXXX";
    if (!mkdtemp(pattern.data())) throw_write_error(pattern, errno);
    folder_ = pattern;
    dataset::write_shapes(folder_, {.train = count, .test = 0});
  }
  GeneratedImages(const GeneratedImages&) = delete;
  GeneratedImages& operator=(const GeneratedImages&) = delete;
  ~GeneratedImages() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  fs::path path() const { return folder_ / "train"; }

 private:
  fs::path folder_;
};

void add_rate(Json& result, const std::string& name, const train::Rate& rate) {
  log::info("{}: {:.1f}, from {:.1f} to {:.1f}", name, rate.median, rate.least, rate.most);
  result[name] = rate.median;
  result[name + "_range"] = {rate.least, rate.most};
}

Json bench_loader(const train::Settings& settings, int workers, train::Sampling sampling) {
  const train::Job job(settings, 1);
  Json result;
  if (sampling.is_first_epoch) {
    add_rate(result, "images_per_second", train::time_first_epoch(job, workers));
    return result;
  }
  add_rate(result, "images_per_second", train::time_loader(job, workers, false, sampling));
  add_rate(result, "cached_images_per_second", train::time_loader(job, workers, true, sampling));
  return result;
}

Json bench_step(train::Settings settings, const dist::World& world,
                const device::Hardware& hardware, train::Sampling sampling) {
  std::optional<GeneratedImages> generated;
  if (!settings.data.path) settings.data.path = generated.emplace(settings.batch_size).path();
  const train::Job job(settings, world.size());
  Json result;
  train::run_within_memory(job, world, hardware, [&] {
    add_rate(result, "images_per_second", train::time_steps(job, world, hardware, sampling));
  });
  if (hardware.device.is_cpu()) return result;
  result["peak_device_bytes"] = device::take_peak_bytes(hardware.device);
  result["estimated_device_bytes"] =
      std::llround(train::Footprint(job, train::Objective(job, world, at::kMeta), hardware.type)
                       .peak(job.images_per_rank, job.micro_batch));
  return result;
}

Json bench_kernels(const train::Settings& settings, const dist::World& world, c10::Device device,
                   int samples) {
  const ops::KernelBenchmark benchmark = ops::benchmark_kernels(device, samples);
  if (world.is_lead()) fmt::print("{}", ops::to_table(benchmark));
  Json result;
  double seconds = 0;
  for (const ops::KernelTiming& kernel : benchmark.kernels) {
    if (!kernel.matches)
      throw Error("the kernel {} differs from its reference implementation by {:.2g}", kernel.name,
                  kernel.error);
    seconds += kernel.fused.median_seconds;
    result["kernels"].push_back({{"name", kernel.name},
                                 {"shape", kernel.shape},
                                 {"seconds", kernel.fused.median_seconds},
                                 {"twin_seconds", kernel.reference.median_seconds},
                                 {"speedup", kernel.speedup()}});
  }
  // As if a step were one call of each kernel.
  result["images_per_second"] = settings.batch_size / seconds;
  return result;
}

// Only the loader needs real images.
train::Settings read_settings(const BenchArguments& arguments) {
  config::Node node = arguments.config.load();
  const config::Node* data = node.find("data");
  const config::Node* path = data ? data->find("path") : nullptr;
  const bool goes_without =
      arguments.part != "loader" && (!path || path->kind == config::Node::Kind::null);
  if (goes_without) config::set_value(node, "data.path", "unused", "");
  train::Settings settings = train::read_settings(std::move(node));
  if (goes_without) settings.data.path.reset();
  return settings;
}

void run_bench(const BenchArguments& arguments) {
  const train::Settings settings = read_settings(arguments);
  const auto work = [&](const dist::World& world, c10::Device device) {
    device::Hardware hardware = device::set_up(settings.device, device, world.cpus());
    // With no step to share them with, the loader gets every CPU.
    if (arguments.part == "loader") hardware.workers = settings.data.workers.value_or(world.cpus());
    Json result;
    if (arguments.part == "loader")
      result = bench_loader(settings, hardware.workers, arguments.sampling);
    if (arguments.part == "step")
      result = bench_step(settings, world, hardware, arguments.sampling);
    if (arguments.part == "kernels")
      result = bench_kernels(settings, world, device, arguments.sampling.samples);
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    result["peak_resident_bytes"] = usage.ru_maxrss * 1024;
    result["ranks"] = world.size();
    result["hardware"] = hardware.text();
    if (world.is_lead()) fmt::print("{}\n", json_text(result));
  };
  arguments.launch.run(settings.device.kind, settings.distributed, work);
}

}  // namespace

void add_bench(CLI::App& app) {
  auto [command, arguments] = add_command<BenchArguments>(
      app, "bench", "Time a part of training; the last line is JSON", run_bench);
  command.add_option("PART", arguments.part)
      ->required()
      ->check(CLI::IsMember({"loader", "step", "kernels"}));
  arguments.config.add_to(command);
  command.add_option("--samples", arguments.sampling.samples, "Timings to take the median of")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  command.add_flag("--first-epoch", arguments.sampling.is_first_epoch,
                   "Time the loader over one whole epoch from a cold start, as remote images need");
  command.add_option("--seconds", arguments.sampling.seconds, "The least that each lasts")
      ->capture_default_str();
  arguments.launch.add_to(command);
}

}  // namespace swav::app
