#include "train/preflight.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/survey.h"
#include "device/memory.h"
#include "gpu/gpu.h"
#include "train/learner.h"

namespace swav::train {
namespace {

constexpr int64_t images_sampled = 9;
constexpr double least_share_kept = 0.6;  // of the activations, as by bottlenecks

void check_crops(const Job& job, const dataset::Survey& survey) {
  const int size = job.settings.augment.largest_size();
  const int side = survey.short_sides.quantile(0.5);
  if (side == 0 || size <= 2 * side) return;
  log::warn(
      "{} asks for {} pixels of images that have about {}, which only costs time; use a size "
      "of {}, or let `swav-train init` choose",
      job.settings.config.mention("augment.crops"), size, side, side);
}

std::string remedy(const Job& job, int64_t fitting) {
  if (job.piece == 1)
    return "use smaller augment.crops, a smaller model or a smaller train.batch_size";
  return fmt::format(
      "try train.micro_batch={}, which keeps the batch and puts it through the "
      "backbone in pieces",
      std::bit_floor<uint64_t>(std::max<int64_t>(fitting, 1)));
}

// The bytes of the state with its gradients and moments, by what would make them fewer.
std::map<std::string_view, double> state_bytes(const Job& job, const State& state) {
  const optim::Options& optim = job.settings.optim;
  const bool is_adam =
      optim.name == optim::Options::Name::adam || optim.name == optim::Options::Name::adamw;
  std::map<std::string_view, double> bytes;
  for (const State::Entry& entry : state.entries()) {
    std::string_view cure = "a smaller model.arch or model.width";
    if (entry.part == State::Part::head) cure = "a smaller model.hidden_dim or model.feature_dim";
    if (entry.kind == State::Kind::output)
      cure = "fewer prototypes or classes, or a smaller model.feature_dim";
    if (entry.role == State::Role::internal)
      cure = "a shorter method.queue_length, a smaller model.feature_dim or more ranks";
    if (entry.name == "method.targets")
      cure = "more ranks, or a smaller method.target_dim or data.sample";
    bytes[cure] += 1.0 * entry.tensor.nbytes() * (entry.tensor.requires_grad() ? 3 + is_adam : 1);
  }
  return bytes;
}

}  // namespace

void give_advice(const Job& job, const Objective& objective) {
  const Settings& settings = job.settings;
  for (const std::string& warning : job.warnings()) log::warn("{}", warning);
  for (const std::string& warning : objective.setup.advice) log::warn("{}", warning);
  if (settings.schedule.warmup.steps(job.steps_per_epoch) == job.total_steps) {
    log::warn("{} is the whole run, so the rate never falls; a twentieth of it is usual",
              settings.config.mention("schedule.warmup"));
  }
  const dataset::Survey survey = dataset::survey(dataset::sample(job.images, images_sampled), 1);
  for (const std::string& note : survey.notes()) log::warn("in a sample of the images: {}", note);
  if (settings.model.init) return;  // The weights have chosen the stem and the size.
  if (settings.model.freeze_backbone) {
    log::warn("{} keeps a random backbone; set model.init to pretrained weights",
              settings.config.mention("model.freeze_backbone"));
  }
  check_crops(job, survey);
  for (const auto& [key, problem] :
       objective.model.backbone->advice(settings.augment.largest_size()))
    log::warn("{} {}", settings.config.mention("model." + key), problem);
}

void check_memory(const Job& job, const dist::World& world, const device::Hardware& hardware) {
  const Objective shapes(job, world, at::kMeta);
  const auto parts = state_bytes(job, shapes.model.state);
  double held = 0;
  for (const auto& [cure, bytes] : parts) held += bytes;
  const double total = hardware.device.is_cuda()
                           ? gpu::cuda().describe(hardware.device.index()).bytes
                           : device::host_memory_limit();
  if (held > total) {
    throw InputError(
        "the model cannot fit at any batch size: its {} with their gradients and moments take "
        "{:.1f} GB on a rank, and there are {:.1f}; use {}",
        count_of(shapes.model.parameter_count(), "parameter"), held / 1e9, total / 1e9,
        std::ranges::max_element(parts, {}, [](const auto& part) { return part.second; })->first);
  }
  if (!hardware.device.is_cpu() || job.settings.model.freeze_backbone) return;
  const model::Backbone& backbone = *shapes.model.backbone;
  double image_bytes = 0;
  for (const image::CropGroup& group : job.settings.augment.crops) {
    image_bytes += 1.0 * group.count * backbone.activations(group.size) * group.columns() /
                   group.size * c10::elementSize(hardware.type);
  }
  image_bytes *= least_share_kept;
  const double limit = total - held;
  if (image_bytes * job.piece <= limit) return;
  // The estimate is a floor, so the advice leaves as much again spare.
  job.settings.config.refuse(
      job.settings.micro_batch ? "train.micro_batch" : "train.batch_size",
      fmt::format(
          "would run out of memory: {} at once take over {:.1f} GB, and {:.1f} are left; {}",
          count_of(job.piece, "image"), image_bytes * job.piece / 1e9, limit / 1e9,
          remedy(job, static_cast<int64_t>(limit / 2 / image_bytes))));
}

void explain_out_of_memory(const Job& job, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    if (!device::is_out_of_memory(error)) throw;
    throw Error("out of memory with {} a rank in the backbone at once; {}",
                count_of(job.piece, "image"), remedy(job, job.piece / 2));
  }
}

}  // namespace swav::train
