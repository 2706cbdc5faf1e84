#include "tools/starter/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "config/paths.h"
#include "dataset/survey.h"
#include "device/memory.h"
#include "eval/extractor.h"
#include "gpu/gpu.h"
#include "tools/starter/draft.h"

namespace swav::tools {
namespace {

constexpr int64_t images_looked_at = 100;

// DINOv2 spreads the kinds of pictures that it was trained on all over its sphere, and crowds
// others into a corner of it. The mean cosine between 32 images shows which these are.
constexpr int64_t images_compared = 32;
constexpr int compared_size = 112;
constexpr double familiar_cosine = 0.2;

const std::map<std::string, std::string> downloads = {
    {"resnet18", "hf:timm/resnet18.a1_in1k"},
    {"resnet50", "hf:timm/resnet50.a1_in1k"},
    {"vit_tiny", "hf:timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"},
    {"vit_small", "hf:facebook/dinov2-small"},
    {"vit_base", "hf:facebook/dinov2-base"}};

Pretrained describe_weights(const fs::path& source, const model::Weights& weights,
                            const model::Overrides& overrides = {}) {
  Pretrained found{model::is_on_hub(source) ? weights.source : fs::absolute(source).string(),
                   model::spec_of(weights, overrides)};
  if (!model::projection_facts(weights).empty() &&
      weights.extent("prototypes.weight", 2, 1) == found.spec.options.feature_dim)
    found.prototypes = weights.extent("prototypes.weight", 2, 0);
  return found;
}

Pretrained look_at(const fs::path& source, const model::Overrides& overrides = {}) {
  return describe_weights(source, model::read_weights(source), overrides);
}

bool is_familiar_with(const model::Weights& weights, const dataset::ImageSet& images) {
  const model::Model teacher(
      model::spec_of(weights, {{"image_size", std::to_string(compared_size)}}), at::kCPU);
  model::load_weights(weights, teacher.state);
  const device::Hardware hardware;
  const dist::World alone;
  const eval::Extractor extractor{teacher, hardware, alone, images_compared, false, false};
  const at::Tensor points =
      model::unit_length(extractor.all(dataset::sample(images, images_compared)).features);
  const auto count = static_cast<double>(points.size(0));
  const double cosines = points.sum(0).square().sum().item<double>() - count;
  return cosines < familiar_cosine * count * (count - 1);
}

std::optional<fs::path> given_path(const Draft& draft, const std::string& key) {
  const std::optional<std::string> text = draft.given(key);
  if (!text) return std::nullopt;
  return config::expand_path(*text, {.place = key});
}

// A flag and its key say the same.
void unite(std::optional<fs::path>& source, std::string_view flag, const Draft& draft,
           const std::string& key) {
  if (!draft.given(key)) return;
  if (source) throw InputError("{} and {}= say the same; give one of them", flag, key);
  source = given_path(draft, key);
}

void look_at_images(StarterInputs& s, const dataset::ImageSet& set) {
  for (const std::string& note : set.notes()) log::warn("{}", note);
  const dataset::ImageSet sample = dataset::sample(set, images_looked_at);
  const dataset::Survey survey = dataset::survey(sample, 4);
  for (const std::string& note : survey.notes()) log::warn("in a sample of the images: {}", note);
  if (survey.readable < 2) {
    throw InputError("training takes at least 2 readable images, and {} has {} among the {} tried",
                     s.wishes.images.string(), survey.readable, sample.size());
  }
  s.count = set.size();
  s.short_side = survey.short_sides.quantile(0.5);
  s.broken_share = 1.0 * survey.broken.size() / sample.size();
  if (s.wishes.labelled)
    s.labelled_count = dataset::ImageSet::open_labelled(*s.wishes.labelled).size();
}

// SwAV goes on from its own head. Any other start is its own teacher, which holds it in place.
std::string choose_method(const StarterInputs& s, const Draft& draft) {
  if (const std::optional<std::string> given = draft.given("method.name")) return lowercase(*given);
  if (s.wishes.teacher || s.wishes.may_download) return "distill";
  if (!s.start) return s.learns_textures() ? "simclr" : "swav";
  return s.start->has_prototypes_for(s.count) ? "swav" : "distill";
}

void choose_teacher(StarterInputs& s, const dataset::ImageSet& images) {
  if (s.wishes.teacher) {
    s.teachers = {look_at(*s.wishes.teacher)};
  } else if (s.wishes.may_download) {
    const std::string& name = downloads.at(s.gpus > 0 ? "vit_base" : "vit_small");
    const model::Weights weights = model::read_weights(name);
    s.teachers = {describe_weights(name, weights)};
    s.is_familiar = is_familiar_with(weights, images);
  } else if (s.start) {
    s.teachers = {*s.start};
  } else {
    throw InputError("distill needs a teacher; add --pretrained, or name one with --teacher");
  }
}

void download_start(StarterInputs& s, const Draft& draft) {
  const std::optional<std::string> arch = draft.given("model.arch");
  const bool is_reshaped = std::ranges::any_of(model::families(), [&](const model::Family& family) {
    return std::ranges::any_of(family.keys,
                               [&](auto& key) { return !!draft.given("model." + key); });
  });
  const auto name = downloads.find(lowercase(arch.value_or(s.gpus > 0 ? "resnet50" : "resnet18")));
  if (is_reshaped || name == downloads.end()) {
    log::warn("no download fits the model that was asked for, so it starts from random weights");
    return;
  }
  // No smaller network gets as far as a teacher that is at home.
  const bool takes_teacher = s.is_familiar && !arch;
  s.start = takes_teacher ? s.teachers.front() : look_at(name->second);
  s.is_gentle = s.is_familiar || s.teachers.empty();
}

}  // namespace

StarterInputs StarterInputs::find(Wishes wishes) {
  const Draft draft(wishes.keys);
  if (draft.given("data.path")) throw InputError("the images come first; leave data.path= out");
  unite(wishes.start, "--from", draft, "model.init");
  unite(wishes.teacher, "--teacher", draft, "method.teacher");
  if (wishes.teacher && !wishes.start && !wishes.overrides.empty()) {
    throw InputError(
        "flags such as --mean describe the file of --from; for a teacher, write them into its "
        "file with `swav-train export {} -o teacher.safetensors` and the same flags",
        wishes.teacher->string());
  }
  StarterInputs s{.wishes = wishes};
  const dataset::ImageSet images = dataset::ImageSet::open(wishes.images);
  look_at_images(s, images);
  s.gpus = lowercase(draft.given("device").value_or("")) == "cpu" ? 0 : gpu::count();
  s.memory = s.gpus > 0 ? gpu::cuda().describe(0).bytes : device::host_memory_limit() / 2;

  if (wishes.start) s.start = look_at(*wishes.start, wishes.overrides);
  s.is_gentle = s.start.has_value();
  s.method = choose_method(s, draft);
  if (wishes.teacher && s.method != "distill")
    throw InputError("only distill has a teacher; leave out --teacher or method.name={}", s.method);
  if (s.method == "distill") choose_teacher(s, images);
  if (wishes.may_download && !s.start && !draft.mentions("model.init")) download_start(s, draft);

  if (s.teachers.empty()) return s;
  if (const std::optional<fs::path> second = given_path(draft, "method.second_teacher")) {
    s.teachers.push_back(look_at(*second));
  } else if (s.start && !wishes.teacher && s.start->source != s.teachers.front().source &&
             !draft.mentions("method.second_teacher")) {
    s.teachers.push_back(*s.start);
  }
  return s;
}

}  // namespace swav::tools
