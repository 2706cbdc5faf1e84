#include "tools/starter/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "config/paths.h"
#include "dataset/annotations/boxes.h"
#include "dataset/reader.h"
#include "dataset/survey.h"
#include "device/memory.h"
#include "eval/extractor.h"
#include "gpu/gpu.h"
#include "tools/starter/draft.h"

namespace swav::tools {
namespace {

constexpr int64_t images_looked_at = 100;
constexpr int usual_tile = 256;
constexpr int least_scene = 6500;  // pixels on the short side
constexpr int64_t few_scenes = 8;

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

// Scenes are far larger than photos, or else too few to learn from whole.
bool are_scenes(const dataset::ImageSet& set) try {
  const image::Window extent = dataset::ImageReader(set).extent(set.size() / 2);
  return std::min(extent.width, extent.height) >=
         (set.size() < few_scenes ? 4 * usual_tile : least_scene);
} catch (const image::BrokenImage&) {
  return false;
}

// What the user typed, then what a start was trained on, then what the images need.
image::Reading choose_reading(const StarterInputs& s, const Draft& draft,
                              const dataset::ImageSet& set) {
  Draft own = draft;
  own.set("data.channels", "all");
  image::Reading reading = own.reading();
  if (!draft.given("data.tile") && s.wishes.task.empty() && are_scenes(set))
    reading.tile = usual_tile;
  if (reading.is_rgb()) return reading;
  if (s.start && !draft.given("data.channels")) {
    image::Reading followed = s.start->spec.reading;
    if (!followed.is_rgb() || !followed.decoding.value_range.empty()) {
      log::info("reading images as the initial weights did; data.channels chooses another way");
      followed.tile = reading.tile;
      return followed;
    }
  }
  if (!draft.given("data.channels")) {
    image::Reading tried = dataset::lenient_reading(reading.tile);
    tried.skips_empty = false;
    const dataset::ImageSet few =
        dataset::sample(set, reading.tile > 0 ? 1 : images_compared).read_as(tried);
    const dataset::Survey found = dataset::survey(dataset::sample(few, images_compared), 4);
    if (2 * found.richer <= found.readable || draft.given("data.value_range"))
      return {
          .tile = reading.tile, .skips_empty = reading.skips_empty, .decoding = reading.decoding};
  }
  reading = dataset::measure_bands(set, reading);
  constexpr int sentinel_2 = 13;
  if (reading.rgb_bands.empty() && reading.channels.word == "all" && reading.bands == sentinel_2)
    reading.rgb_bands = {3, 2, 1};
  return reading;
}

void look_at_boxes(StarterInputs& s, const dataset::ImageSet& set,
                   const std::optional<fs::path>& targets) {
  const dataset::ImageSet boxed = dataset::Boxes::open(set, targets, {});
  const dataset::ImageSet sample = dataset::sample(boxed, 2 * images_looked_at);
  dataset::ImageReader reader(sample);
  for (int64_t image = 0; image < sample.size(); ++image) {
    try {
      const image::Decoded& source = reader(image, {64});
      for (const dataset::Box& box :
           dataset::Boxes::of(sample).in_image(sample.entry(image), source)) {
        const double width = box.width / source.full_width;
        const double height = box.height / source.full_height;
        if (box.is_crowd || width * height == 0) continue;
        s.box_sides.push_back(std::sqrt(width * height));
        s.box_ratios.push_back(std::max(width / height, height / width));
      }
    } catch (const image::BrokenImage&) {
      continue;  // The survey has counted it.
    }
  }
  if (s.box_sides.empty())
    throw InputError("none of the {} tried has a box; check data.targets",
                     count_of(sample.size(), "image"));
  std::ranges::sort(s.box_sides);
  std::ranges::sort(s.box_ratios);
  s.count = boxed.size();
}

void look_at_images(StarterInputs& s, const dataset::ImageSet& set) {
  // A task's come with those on its answers.
  if (s.wishes.task.empty() || s.wishes.task == "classification") {
    for (const std::string& note : set.notes()) log::warn("{}", note);
  }
  const dataset::ImageSet sample = dataset::sample(set, images_looked_at);
  const dataset::Survey survey = dataset::survey(sample, 4);
  for (const std::string& note : survey.notes()) log::warn("in a sample of the images: {}", note);
  if (survey.readable < 2) {
    throw InputError(
        "training takes at least 2 readable images, and {} has {} among the {} tried{}",
        s.wishes.images.string(), survey.readable, sample.size(),
        survey.broken.empty()
            ? ""
            : fmt::format(", such as {} ({})", sample.name(survey.broken[0].image),
                          survey.broken[0].reason));
  }
  s.count = set.size();
  s.short_side = survey.short_sides.quantile(0.5);
  s.side = std::sqrt(1.0 * survey.widths.quantile(0.5) * survey.heights.quantile(0.5));
  s.broken_share = 1.0 * survey.broken.size() / sample.size();
  if (!s.wishes.labelled) return;
  const fs::path& labelled = *s.wishes.labelled;
  s.labelled_count = (s.wishes.task.empty() ? dataset::ImageSet::open_labelled(labelled)
                                            : dataset::ImageSet::open(labelled))
                         .size();
}

// SwAV goes on from its own head. Any other start is its own teacher, which holds it in place.
std::string choose_method(const StarterInputs& s, const Draft& draft) {
  if (!s.wishes.task.empty()) return "supervised";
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
  if (!wishes.task.empty()) unite(wishes.labelled, "--labelled", draft, "method.validation");
  if (wishes.teacher && !wishes.start && !wishes.overrides.empty()) {
    throw InputError(
        "flags such as --mean describe the file of --from; for a teacher, write them into its "
        "file with `swav-train export {} -o teacher.safetensors` and the same flags",
        wishes.teacher->string());
  }
  StarterInputs s{.wishes = wishes};
  const dataset::ImageSet files = dataset::ImageSet::open(wishes.images);
  if (wishes.start) s.start = look_at(*wishes.start, wishes.overrides);
  s.reading = choose_reading(s, draft, files);
  const dataset::ImageSet images = files.read_as(s.reading);
  look_at_images(s, images);
  if (wishes.task == "detection") look_at_boxes(s, images, given_path(draft, "data.targets"));
  s.gpus = lowercase(draft.given("device").value_or("")) == "cpu" ? 0 : gpu::count();
  s.memory = s.gpus > 0 ? gpu::cuda().describe(0).bytes : device::host_memory_limit() / 2;

  s.is_gentle = s.start.has_value();
  s.method = choose_method(s, draft);
  if (wishes.teacher && s.method != "distill")
    throw InputError("only distill has a teacher; leave out --teacher or method.name={}", s.method);
  if (s.method == "distill") choose_teacher(s, images);
  if (wishes.may_download && !s.start && !draft.mentions("model.init")) download_start(s, draft);

  // RGB weights have much to learn of bands, and so has any backbone of a task.
  if (!wishes.task.empty() || (s.start && s.start->spec.reading.is_rgb() && !s.reading.is_rgb()))
    s.is_gentle = false;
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
