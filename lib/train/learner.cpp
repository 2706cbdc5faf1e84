#include "train/learner.h"

#include <algorithm>

#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "ops/threads.h"
#include "train/checks/anomalies.h"

namespace swav::train {
namespace {

using nn::Mode;

constexpr int64_t largest_evaluation_batch = 512;

std::vector<at::Tensor> tensors_of(model::Features features) {
  features.maps.push_back(std::move(features.pooled));
  return std::move(features.maps);
}

// One crop of every image, as a view of its own.
at::Tensor single_crop(std::span<const at::Tensor> views, int64_t crop) {
  for (; crop >= views.front().size(1); views = views.subspan(1)) crop -= views.front().size(1);
  return views.front().narrow(1, crop, 1).contiguous();
}

}  // namespace

Objective::Objective(const Job& job, const dist::World& world, at::Device device)
    : model(job.settings.spec(), device, job.settings.seed) {
  const Settings& settings = job.settings;
  const auto saved = [&settings, &world] {
    const auto latest = checkpoint::Checkpoint::latest(settings.output, world.host());
    return latest ? latest->info().metadata : formats::Metadata();
  };
  method = settings.method.builder.make({.config = settings.config,
                                         .images = job.images,
                                         .world = world,
                                         .model = model,
                                         .setup = setup,
                                         .device = device,
                                         .seed = static_cast<uint64_t>(settings.seed),
                                         .batch_size = settings.batch_size,
                                         .steps_per_epoch = job.steps_per_epoch,
                                         .total_steps = job.total_steps,
                                         .saved = saved,
                                         .crops = settings.augment.crops,
                                         .targets = settings.data.targets});
  optim::check_prefixes(settings.optim, model.state, settings.config);
}

void Objective::load_init(const dist::World& world) const {
  const std::optional<fs::path>& file = model.spec.options.init;
  if (!file) return;
  const weights::Weights weights =
      model.spec.config.blaming("model.init", [&] { return model::read_weights(*file); });
  world.require_same("model.init", weights.source);
  const weights::LoadReport report = model.spec.config.blaming(
      "model.init", [&] { return model.start_from(weights, world.all()); });
  log::info("starting from {}: {}", weights.source, report.summary());
}

// Without batch norm in the backbone, micro-batches can give the whole batch's exact gradients.
// Accumulating through a head with batch norm would lose that.
bool Objective::accumulates() const {
  const auto is_heads_statistic = [](const State::Entry& entry) {
    return entry.part == State::Part::head && entry.role == State::Role::statistic;
  };
  return method->is_mean_over_images() &&
         (model.backbone->has_batch_norm() ||
          std::ranges::none_of(model.state.entries(), is_heads_statistic));
}

Learner::Learner(const Job& job, const dist::World& world, const device::Hardware& hardware)
    : job_(job),
      world_(world),
      hardware_(hardware),
      objective_(job, world, hardware.device),
      statistics_(state(), hardware.device),
      optimiser_(job.settings.optim, state(), world, job.settings.distributed),
      loss_scale_(state(), hardware.device, hardware.type, job.settings.optim.loss_scale),
      loader_settings_(job.loader_settings(hardware.workers)) {}

void Learner::start() {
  objective_.load_init(world_);
  objective_.method->start();
  // Processors of different kinds may round random numbers differently.
  for (const State::Entry& entry : state().entries()) {
    if (!model().is_weight(entry) || entry.is_running_statistic() || entry.sharding) continue;
    world_.all().broadcast(entry.tensor.detach().as_strided({entry.tensor.numel()}, {1}), 0);
  }
}

device::Feed Learner::feed(loader::Plan plan, int64_t step) const {
  loader::LoaderSettings settings = loader_settings_;
  settings.views = job_.crops(step);
  const auto& targets = objective_.setup.targets;
  return {targets ? job_.images.with_targets(targets) : job_.images, std::move(plan),
          std::move(settings), hardware_.device};
}

device::Feed Learner::feed(int64_t first_step, int64_t end_step) const {
  return feed(job_.sampler.plan(first_step, end_step, world_.rank(), world_.size()), first_step);
}

eval::Extractor Learner::extractor() const {
  statistics_.share(world_.all());
  // Keeping nothing for a backward pass leaves room for more images than a step takes.
  return {model().scored(), hardware_, world_,
          std::min(4 * job_.micro_batch, largest_evaluation_batch)};
}

// For a rank's whole batch.
nn::Pass Learner::pass(Mode mode) const {
  nn::Pass whole(mode, hardware_.type);
  whole.sharing = model::share_statistics(job_.settings.model, job_.images_per_rank, world_);
  return whole;
}

// The features of the micro-batch that starts at image `first`.
model::Features Learner::encode(const model::Model& network, const Views& views, int64_t first,
                                nn::Pass& pass) const {
  const int64_t end = first + job_.micro_batch;
  std::vector<at::Tensor> part;
  for (const at::Tensor& view : views.pixels) part.push_back(view.slice(0, first, end));
  std::vector<nn::Masking> masks;
  masks.reserve(views.masks.size());
  for (const nn::Masking& all : views.masks) masks.push_back(all.of_images(first, end));
  pass.sharing = model::share_statistics(job_.settings.model, part.front().size(0), world_);
  return network.encode(part, pass, job_.settings.method.builder.want, masks);
}

model::Features Learner::encode_in_micro_batches(const model::Model& network, const Views& views,
                                                 Mode mode) const {
  const c10::NoGradGuard no_gradients;
  nn::Pass forward = pass(mode);
  std::vector<std::vector<at::Tensor>> parts;  // of each tensor
  for (int64_t first = 0; first < views.pixels.front().size(0); first += job_.micro_batch) {
    const std::vector<at::Tensor> tensors = tensors_of(encode(network, views, first, forward));
    parts.resize(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) parts[i].push_back(tensors[i]);
  }
  model::Features joined{at::cat(parts.back())};
  for (size_t i = 0; i + 1 < parts.size(); ++i) joined.maps.push_back(at::cat(parts[i]));
  return joined;
}

bool Learner::trains_backbone(int64_t step) const {
  const model::Options& options = job_.settings.model;
  return !options.freeze_backbone && step >= options.head_warmup.steps(job_.steps_per_epoch);
}

// For one micro-batch, or for any number of them if the backbone does not learn in this step.
model::Features Learner::encode_for_head(const Views& views, const methods::Step& step) const {
  if (trains_backbone(step.number)) return encode(model(), views, 0, step.pass);
  step.pass.sharing =
      model::share_statistics(job_.settings.model, views.pixels.front().size(0), world_);
  // A head that warms up sees the batch's statistics, as it will afterwards.
  return encode_in_micro_batches(
      model(), views, job_.settings.model.freeze_backbone ? Mode::evaluate : Mode::recompute);
}

// Each micro-batch's loss is a mean over all ranks' images in it, so it is weighted by their share
// of the whole batch.
at::Tensor Learner::accumulate_gradients(const methods::Step& step) {
  methods::Method& method = *objective_.method;
  std::vector<device::Batch> parts;
  std::vector<at::Tensor> weights;
  for (int64_t first = 0; first < job_.images_per_rank; first += job_.micro_batch) {
    const device::Batch& part =
        parts.emplace_back(step.batch.slice(first, first + job_.micro_batch));
    const at::Tensor weight = method.total_weight(part);
    weights.push_back(weight.defined() ? weight
                                       : at::full({}, part.images(),
                                                  at::device(hardware_.device).dtype(at::kFloat)));
  }
  const at::Tensor shares = at::stack(weights);
  world_.all().sum(shares);
  shares.div_(shares.sum().clamp_min(1e-6));
  at::Tensor total = shares.new_zeros({});
  for (int64_t i = 0; const device::Batch& part : parts) {
    const at::Tensor loss = method
                                .loss(encode_for_head({part.views}, step),
                                      {step.number, step.images, part, step.pass, step.apply})
                                .mul(shares[i++]);
    if (&part == &parts.back()) optimiser_.gradients().arm();
    const ops::ThreadsApart apart;
    loss.backward(loss_scale_.value());
    total.add_(loss.detach());
  }
  return total;
}

// Adds the scaled gradients of this rank's loss, and returns that loss.
at::Tensor Learner::compute_gradients(const methods::Step& step) {
  objective_.method->begin(step);
  const bool is_split = job_.micro_batch < job_.images_per_rank;
  if (is_split && objective_.accumulates()) return accumulate_gradients(step);
  dist::GradientAverager& gradients = optimiser_.gradients();
  const Views views{step.batch.views, objective_.method->masks()};
  if (!is_split || !trains_backbone(step.number)) {
    const at::Tensor loss = objective_.method->loss(encode_for_head(views, step), step);
    gradients.arm();
    const ops::ThreadsApart apart;
    loss.backward(loss_scale_.value());
    return loss.detach();
  }
  // The loss sees the whole batch. Each micro-batch is then computed again, with its share of the
  // gradient.
  const model::Features features = encode_in_micro_batches(model(), views, Mode::train);
  const std::vector<at::Tensor> full = tensors_of(features);
  for (const at::Tensor& whole : full) whole.requires_grad_();
  const at::Tensor loss = objective_.method->loss(features, step);
  loss.backward(loss_scale_.value());
  nn::Pass again = pass(Mode::recompute);
  for (int64_t first = 0; first < job_.images_per_rank; first += job_.micro_batch) {
    const std::vector<at::Tensor> parts = tensors_of(encode(model(), views, first, again));
    std::vector<at::Tensor> used;
    std::vector<at::Tensor> shares;
    for (size_t i = 0; i < full.size(); ++i) {
      if (!full[i].grad().defined()) continue;
      const int64_t rows = full[i].size(0) / job_.images_per_rank;  // of an image
      used.push_back(parts[i]);
      shares.push_back(full[i].grad().narrow(0, first * rows, parts[i].size(0)));
    }
    if (first + job_.micro_batch >= job_.images_per_rank) gradients.arm();
    const ops::ThreadsApart apart;
    torch::autograd::backward(used, shares);
  }
  return loss.detach();
}

monitor::StepResult Learner::step(int64_t number, const device::Batch& batch) {
  methods::Method& method = *objective_.method;
  const std::vector<int64_t> images = job_.sampler.rows(number).images;
  nn::Pass forward = pass(Mode::train);
  const auto apply = [&](const model::Model& network, std::span<const at::Tensor> views) {
    return encode_in_micro_batches(network, {views}, Mode::train);
  };
  const methods::Step step{number, images, batch, forward, apply};

  const device::Autotuning autotuning(hardware_);
  statistics_.mark();
  optimiser_.gradients().zero();
  const auto work = [&] { return compute_gradients(step); };
  const at::Tensor own_loss = job_.settings.finds_anomalies ? detect_nan(work, number + 1) : work();
  optimiser_.gradients().finish();

  // One rank's non-finite loss or statistic makes the sum non-finite, so all reject the step.
  const at::Tensor loss = own_loss.add(statistics_.nan_flag()).div_(world_.size());
  world_.all().sum(loss.view({1}));
  const auto is_frozen = [&](std::string_view name) {
    return method.is_frozen(name, number) ||
           (!trains_backbone(number) && state().find(name)->part == State::Part::backbone);
  };
  const at::Tensor accepted = optimiser_.step({job_.lr(number), job_.decay_factor(number)},
                                              is_frozen, loss_scale_.value(), loss);
  statistics_.undo_unless(accepted);
  method.finish(step, accepted);
  return {loss, accepted, loss_scale_.update(accepted).logical_and(loss.isfinite())};
}

int64_t Learner::start_for_timing() {
  start();
  prepare(0, [] {}, /*is_for_timing=*/true);
  return job_.settings.model.head_warmup.steps(job_.steps_per_epoch);
}

void Learner::prepare(int64_t step, const std::function<void()>& may_save, bool is_for_timing) {
  const auto run_or_undo = [&](const methods::FirstPass& first_pass) {
    statistics_.mark();
    try {
      run(first_pass, step);
    } catch (const Error&) {
      statistics_.undo();
      throw;
    }
  };
  objective_.method->prepare(step, {run_or_undo, may_save, hardware_, is_for_timing});
}

void Learner::run(const methods::FirstPass& first_pass, int64_t step) {
  const Permutation order =
      loader::epoch_order(job_.settings.seed, job_.images.size(), loader::spare_epoch);
  const auto rows = [&](int64_t first, int64_t count) {
    loader::Rows chosen{.epoch = loader::spare_epoch, .first_position = first};
    for (int64_t i = first; i < first + count; ++i)
      chosen.images.push_back(order[i % job_.images.size()]);
    return chosen;
  };
  const int64_t batch_size = job_.settings.batch_size;
  const auto plan = [&](int64_t batch) -> std::optional<loader::Rows> {
    if (batch >= first_pass.batches) return std::nullopt;
    return rows(batch * batch_size + world_.rank() * job_.images_per_rank, job_.images_per_rank);
  };
  device::Feed batches = feed(plan, step);

  log::info("a first pass over {} batches", first_pass.batches);
  const c10::NoGradGuard no_gradients;
  nn::Pass forward = pass(first_pass.mode);
  const at::Tensor nan_flag = statistics_.nan_flag();
  for (int64_t batch = 0; batch < first_pass.batches; ++batch) {
    std::optional<device::Batch> loaded;
    world_.sharing_outages([&] { loaded = batches.next(); });
    world_.throw_if_stopped();
    std::vector<at::Tensor> crops;
    for (const int64_t crop : first_pass.crops) {
      const std::array view{single_crop(loaded->views, crop)};
      const at::Tensor features = encode_in_micro_batches(model(), {view}, first_pass.mode).pooled;
      crops.push_back(first_pass.head(features, forward).squeeze(1));
    }
    const at::Tensor embeddings = at::stack(crops);
    nan_flag.add_(embeddings.sum());
    first_pass.use(embeddings,
                   {batch, rows(batch * batch_size, batch_size).images, *loaded, forward});
  }
  if (!nan_flag.add(statistics_.nan_flag()).isfinite().item<bool>()) {
    throw Error(
        "the first pass before step {} gave non-finite values; check model.init, or try "
        "precision=fp32",
        step + 1);
  }
}

}  // namespace swav::train
