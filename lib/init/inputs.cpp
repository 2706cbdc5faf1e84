#include "init/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "config/builder.h"
#include "config/paths.h"
#include "dataset/splits.h"
#include "dataset/survey.h"
#include "device/memory.h"
#include "eval/extractor.h"
#include "gpu/gpu.h"
#include "init/reading.h"

namespace swav::init {
namespace {

constexpr int64_t images_looked_at = 100;

constexpr double detailed_side = 270;  // pixels, of which a teacher at 224 loses a third

// DINOv2 spreads the kinds of pictures that it was trained on all over its sphere, and crowds
// others into a corner of it. The mean cosine between 32 images shows which these are.
constexpr int64_t images_compared = 32;
constexpr int compared_size = 112;
constexpr double familiar_cosine = 0.2;

// Empty if there is none.
std::string download_of(const std::string& arch) {
  const model::Family* family = model::family_of(arch);
  return family && family->downloads.contains(arch) ? family->downloads.at(arch) : "";
}

Pretrained summarise_weights(const fs::path& source, const weights::Weights& weights,
                             const model::Overrides& overrides = {}) {
  Pretrained found{weights::is_on_hub(source) ? weights.source : fs::absolute(source).string(),
                   model::spec_of(weights, overrides)};
  if (!model::projection_keys(weights).empty() &&
      weights.extent("prototypes.weight", 2, 1) == found.spec.options.feature_dim)
    found.prototypes = weights.extent("prototypes.weight", 2, 0);
  if (const std::string last = "dino_head.last_layer.weight_v"; weights.extent(last, 2, 0) > 0) {
    found.dino_head = {
        {"method.prototypes", std::to_string(weights.extent(last, 2, 0))},
        {"model.feature_dim", std::to_string(weights.extent(last, 2, 1))},
        {"model.hidden_dim", std::to_string(weights.extent("dino_head.mlp.0.weight", 2, 0))}};
  }
  return found;
}

Pretrained look_at(const fs::path& source, const model::Overrides& overrides = {}) {
  return summarise_weights(source, model::read_weights(source), overrides);
}

bool is_familiar_with(const weights::Weights& weights, const dataset::ImageSet& images) {
  const model::Model teacher(
      model::spec_of(weights, {{"image_size", std::to_string(compared_size)}}), at::kCPU);
  weights::load_weights(weights, teacher.state);
  const device::Hardware hardware;
  const dist::World alone;
  const eval::Extractor extractor{teacher, hardware, alone, images_compared, false, false};
  const at::Tensor points =
      nn::unit_length(extractor.all(dataset::sample(images, images_compared)).features);
  const auto count = static_cast<double>(points.size(0));
  const double cosines = points.sum(0).square().sum().item<double>() - count;
  return cosines < familiar_cosine * count * (count - 1);
}

// A transformer may learn more quickly from images that are new to it.
void choose_dinos_pace(Inputs& s, const dataset::ImageSet& images) {
  if (!s.initial || !s.needs_low_lr || !s.reading.is_rgb() || !s.initial->is_transformer()) return;
  s.is_familiar = is_familiar_with(model::read_weights(s.initial->source), images);
  s.needs_low_lr = s.is_familiar;
}

std::optional<fs::path> given_path(const config::Builder& config, const std::string& key) {
  const std::optional<std::string> text = config.given(key);
  if (!text) return std::nullopt;
  return config::expand_path(*text, {.place = key});
}

// A flag and its config key are alternatives.
void merge_key(std::optional<fs::path>& source, std::string_view flag,
               const config::Builder& config, const std::string& key) {
  if (!config.given(key)) return;
  if (source) throw InputError("{} and {}= say the same; give one of them", flag, key);
  source = given_path(config, key);
}

void look_at_images(Inputs& s, const dataset::ImageSet& set) {
  const dataset::ImageSet sample = dataset::sample(set, images_looked_at);
  const dataset::Survey survey = dataset::survey(sample, 4);
  for (const std::string& note : survey.notes()) log::warn("in a sample of the images: {}", note);
  if (survey.readable < 2) {
    throw InputError(
        "training takes at least 2 readable images, and {} has {} among the {} tried{}",
        s.request.images.string(), survey.readable, sample.size(),
        survey.broken.empty()
            ? ""
            : fmt::format(", such as {} ({})", sample.name(survey.broken[0].image),
                          survey.broken[0].reason));
  }
  s.count = set.size();
  s.short_side = survey.short_sides.quantile(0.5);
  s.side = std::sqrt(1.0 * survey.widths.quantile(0.5) * survey.heights.quantile(0.5));
  s.broken_share = 1.0 * survey.broken.size() / sample.size();
  if (!s.request.labelled) return;
  const fs::path& labelled = *s.request.labelled;
  s.labelled_count =
      (s.task() ? dataset::ImageSet::open(labelled) : dataset::ImageSet::open_labelled(labelled))
          .size();
}

void survey_annotations(Inputs& s, const config::Builder& config, const image::Reading& reading) {
  const tasks::Task& task = *s.task();
  s.head = lowercase(config.given("method.head").value_or(task.heads.front()));
  if (!task.survey) return;
  s.annotations = task.survey(config, {s.request.images, s.request.targets, reading});
  s.count = s.annotations.images;
}

std::optional<std::string> requested_method(const Inputs& s, const config::Builder& config) {
  if (s.task()) return "supervised";
  const std::optional<std::string> given = config.given("method.name");
  return given ? std::optional(lowercase(*given)) : std::nullopt;
}

// SwAV continues from weights that have its head. Any others are fine-tuned by self-distillation,
// with a frozen copy of them as the teacher, so that they forget little.
std::string choose_method(const Inputs& s, const config::Builder& config) {
  if (const std::optional<std::string> requested = requested_method(s, config)) return *requested;
  if (s.request.teacher || s.request.may_download) return "distill";
  if (!s.initial) return s.learns_textures() ? "simclr" : "swav";
  return s.initial->has_prototypes_for(s.count) ? "swav" : "distill";
}

void choose_teacher(Inputs& s, const dataset::ImageSet& images) {
  if (s.request.teacher) {
    s.teachers = {look_at(*s.request.teacher)};
  } else if (s.request.may_download) {
    const std::string name = download_of(s.gpus > 0 ? "vit_base" : "vit_small");
    const weights::Weights weights = model::read_weights(name);
    s.teachers = {summarise_weights(name, weights)};
    s.is_familiar = is_familiar_with(weights, images);
  } else if (s.initial) {
    s.teachers = {*s.initial};
  } else {
    throw InputError("distill needs a teacher; add --pretrained, or name one with --teacher");
  }
}

std::string default_arch(const Inputs& s, const config::Builder& config) {
  if (s.method == "dino") return "vit_small";
  if (s.gpus > 0) return "resnet50";
  // A ConvNeXt learns masks and boxes from fewer objects, but some heads reshape a ResNet.
  const auto implied_keys = s.is_dense() ? s.task()->implied_keys : nullptr;
  const bool reshapes = implied_keys && !implied_keys(config.node()).empty();
  return s.is_dense() && !reshapes ? "convnext_atto" : "resnet18";
}

void download_initial_weights(Inputs& s, const config::Builder& config) {
  const std::optional<std::string> arch = config.given("model.arch");
  const bool is_reshaped = std::ranges::any_of(model::families(), [&](const model::Family& family) {
    return std::ranges::any_of(family.keys,
                               [&](auto& key) { return !!config.given("model." + key); });
  });
  const std::string name = download_of(lowercase(arch.value_or(default_arch(s, config))));
  if (is_reshaped || name.empty()) {
    log::warn("no download fits the model that was asked for, so it starts from random weights");
    return;
  }
  // No smaller network gets as far as a teacher that knows such images.
  s.keeps_detail = !s.is_familiar && !arch && !s.request.teacher && !s.teachers.empty() &&
                   s.reading.is_rgb() && s.side > detailed_side;
  const bool takes_teacher = (s.is_familiar && !arch) || s.keeps_detail;
  s.initial = takes_teacher ? s.teachers.front() : look_at(name);
  s.needs_low_lr = s.is_familiar || s.keeps_detail || s.teachers.empty();
}

// Some keys say the same as a flag.
void merge_keys(Request& request, const config::Builder& config) {
  if (config.given("data.path")) throw InputError("the images come first; leave data.path= out");
  merge_key(request.targets, "--targets", config, "data.targets");
  merge_key(request.initial, "--from", config, "model.init");
  merge_key(request.teacher, "--teacher", config, "method.teacher");
  if (!request.task.empty()) merge_key(request.labelled, "--labelled", config, "method.validation");
  if (request.teacher && !request.initial && !request.overrides.empty()) {
    throw InputError(
        "flags such as --mean describe the file of --from; for a teacher, write them into its "
        "file with `swav-train export {} -o teacher.safetensors` and the same flags",
        request.teacher->string());
  }
}

}  // namespace

tasks::InitInputs Inputs::for_task() const {
  const int patch = initial ? model::Model(initial->spec, at::kMeta).backbone->least_size() : 1;
  const bool has_statistics = initial && initial->spec.metadata()["norm"] == "batch";
  const bool may_see_whole =
      reading.tile == 0 && !config::Builder(request.keys).given("augment.crops");
  return {side,  annotations,    gpus > 0, initial.has_value(),
          patch, has_statistics, head,     may_see_whole};
}

Inputs Inputs::find(Request request) {
  const config::Builder config(request.keys);
  merge_keys(request, config);
  Inputs s{.request = request};
  const dataset::ImageSet files = dataset::ImageSet::open(request.images);
  if (s.task()) dataset::require_one_split(files);
  if (request.initial) s.initial = look_at(*request.initial, request.overrides);
  s.reading = choose_reading(s, config, files);
  if (s.is_dense()) s.reading.skips_empty = false;
  const dataset::ImageSet images = files.read_as(s.reading);
  // With labels, the notes come later, together with those on the labels.
  if (requested_method(s, config) != "supervised") {
    for (const std::string& note : images.notes()) log::warn("{}", note);
  }
  look_at_images(s, images);
  if (s.task()) survey_annotations(s, config, images.reading());
  s.gpus = lowercase(config.given("device").value_or("")) == "cpu" ? 0 : gpu::count();
  s.memory = s.gpus > 0 ? gpu::cuda().properties(0).bytes : device::host_memory_limit() / 2;

  s.needs_low_lr = s.initial.has_value();
  s.method = choose_method(s, config);
  if (request.teacher && s.method != "distill")
    throw InputError("only distill has a teacher; leave out --teacher or method.name={}", s.method);
  if (s.method == "distill") choose_teacher(s, images);
  if (request.may_download && !s.initial && !config.mentions("model.init"))
    download_initial_weights(s, config);

  // RGB weights have much to learn about bands, and any backbone about a task.
  if (!request.task.empty() ||
      (s.initial && s.initial->spec.reading.is_rgb() && !s.reading.is_rgb()))
    s.needs_low_lr = false;
  if (s.method == "dino") choose_dinos_pace(s, images);
  if (s.teachers.empty()) return s;
  if (const std::optional<fs::path> second = given_path(config, "method.second_teacher")) {
    s.teachers.push_back(look_at(*second));
  } else if (s.initial && !request.teacher && s.initial->source != s.teachers.front().source &&
             !config.mentions("method.second_teacher")) {
    s.teachers.push_back(*s.initial);
  }
  return s;
}

}  // namespace swav::init
