#include "methods/tasks/task.h"

#include <unordered_map>

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/tables/labels.h"
#include "dataset/survey.h"
#include "dataset/tables/values.h"
#include "image/drawing.h"

namespace swav::methods {
namespace {

class FunctionEvaluator : public eval::Evaluator {
 public:
  using Score = std::function<eval::Metrics(const eval::Extractor&, const dataset::ImageSet&)>;

  FunctionEvaluator(dataset::ImageSet images, Score score)
      : Evaluator(std::move(images)), score_(std::move(score)) {}

 private:
  eval::Metrics score(const eval::Extractor& extractor) override {
    eval::Metrics metrics = score_(extractor, images());
    if (eval::value_of(metrics, "images") == 0)
      throw InputError("no image in {} is readable", images().source().string());
    return metrics;
  }

  Score score_;
};

// Whether a held-out image has the stem of another in training, and so would get that one's
// answers.
bool has_namesakes(const dataset::ImageSet& training, const fs::path& held_out) {
  const auto stem = [](const dataset::ImageSet& set, int64_t image) {
    return fold(fs::path(set.name(image)).stem().native());
  };
  std::unordered_map<std::string, int64_t> by_stem;
  for (int64_t image = 0; image < training.size(); ++image) by_stem[stem(training, image)] = image;
  const dataset::ImageSet others = dataset::ImageSet::open(held_out);
  for (int64_t image = 0; image < others.size(); ++image) {
    const auto found = by_stem.find(stem(others, image));
    if (std::error_code absent;
        found != by_stem.end() &&
        !fs::equivalent(others.file(image), training.file(found->second), absent))
      return true;
  }
  return false;
}

}  // namespace

std::string Outlet::name(std::string_view kind, std::string_view extension) const {
  return fmt::format("{}/{}{}", kind, stem.string(), extension);
}

void Outlet::write(std::string_view kind, std::string_view extension,
                   std::string_view bytes) const {
  if (folder.empty()) return;
  const fs::path file = folder / name(kind, extension);
  make_folder(file.parent_path());
  write_atomically(file, bytes);
}

std::string Outlet::show(const image::Image& overlay) const {
  constexpr int longest = 8192;
  constexpr int longest_on_a_page = 272;
  if (!folder.empty())
    write("overlays", ".jpg", image::encode(image::shrunk(overlay, longest), ".jpg"));
  return image::encode(image::shrunk(overlay, longest_on_a_page), ".jpg");
}

bool TaskHead::is_of(std::string_view task, const model::Weights& weights) {
  return weights.metadata.contains("task") && weights.metadata.at("task") == task &&
         weights.metadata.contains("classes");
}

formats::Metadata TaskHead::metadata() const {
  formats::Metadata facts = model::encode_classes(outputs.classes);
  facts["task"] = task_;
  return facts;
}

std::unique_ptr<eval::Evaluator> make_evaluator(dataset::ImageSet images,
                                                FunctionEvaluator::Score score) {
  return std::make_unique<FunctionEvaluator>(std::move(images), std::move(score));
}

void ValidationOptions::read(config::Section section, const std::vector<std::string>& metrics,
                             bool is_dense) {
  section.read("validation", images, "Held-out images to score, given as data.path is").harmless();
  if (is_dense)
    section
        .read("validation_targets", targets,
              "Their answers; null is as data.targets, unless stems repeat, or else looks beside "
              "them")
        .harmless();
  section
      .read("validate_every", every, "How often to score them, besides at the end",
            config::interval)
      .harmless();
  metric = metrics.front();
  section.choose("keep_best", metric, "The figure that picks best.safetensors", metrics).harmless();
  if (targets && !images)
    section.reject("validation_targets", "needs method.validation, the images that they belong to");
}

void ValidationOptions::set_up(const TaskHead& head, const Context& context,
                               bool is_lower_better) const {
  if (!images) return;
  Validation validation{.every = every, .metric = metric, .is_lower_better = is_lower_better};
  const eval::Evaluator& evaluator =
      *validation.evaluators.emplace_back(context.config.blaming("method.validation", [&] {
        const auto open = [&](const std::optional<fs::path>& answers) {
          return head.evaluator({*images, answers, context.images.reading()});
        };
        const bool may_share =
            !targets && context.targets && !has_namesakes(context.images, *images);
        std::unique_ptr<eval::Evaluator> made;
        try {
          made = open(may_share ? context.targets : targets);
        } catch (const InputError&) {
          if (!may_share) throw;
          made = open(std::nullopt);
        }
        dataset::require_readable(made->images());
        return made;
      }));
  context.world.require_same("method.validation", std::to_string(evaluator.fingerprint()));
  std::ranges::copy(evaluator.notes(), std::back_inserter(context.setup.advice));
  validation.fingerprint = hash(fmt::format("{} {}", metric, evaluator.fingerprint()));
  context.setup.validation = std::move(validation);
}

dataset::ImageSet open_whole_images(const Examples& examples) {
  if (examples.reading.tile > 0)
    throw InputError(
        "masks and boxes belong to whole images; set data.tile to 0, and give the crops a small "
        "scale");
  return dataset::ImageSet::open(examples.images, examples.listing).read_as(examples.reading);
}

const image::CropGroup& only_group(const Context& context) {
  if (context.crops.size() != 1)
    context.config.refuse("augment.crops",
                          "must have one group for this task, such as [{size: 300}]");
  return context.crops.front();
}

void see_whole_images(model::Model& model) {
  model.spec.view = image::View::whole(model.spec.view.size);
}

at::Tensor global_mean(const at::Tensor& own_sum, const at::Tensor& own_count,
                       const dist::Group& ranks) {
  const at::Tensor count = own_count.detach().to(at::kFloat).clone();
  ranks.sum(count.view({1}));
  return own_sum.mul(ranks.size()).div(count.clamp_min(1e-6));
}

at::Tensor values_of(const device::Batch& batch) {
  return at::cat(batch.answers, 1).view(at::kFloat);
}

Scored score_values(const eval::Extractor& extractor, const dataset::ImageSet& images) {
  const dataset::Values& values = dataset::Values::of(images);
  const int64_t columns = std::ssize(values.names);
  const at::Tensor all =
      at::zeros({images.size(), 1 + columns}, at::kFloat);  // The first says that it was read.
  model::Pass pass(model::Mode::evaluate, extractor.hardware.type);
  extractor.for_each_batch(images, [&](const eval::FeatureBatch& batch) {
    if (batch.images.empty()) return;
    const at::Tensor rows = device::upload(batch.images, at::kCPU);
    all.select(1, 0).index_fill_(0, rows, 1);
    all.slice(1, 1).index_copy_(0, rows, extractor.model.head->scores(batch.features, pass).cpu());
  });
  extractor.world.host().sum(all);
  std::vector<float> truth;
  for (int64_t image = 0; image < images.size(); ++image)
    std::ranges::copy(values.row(images.entry(image)), std::back_inserter(truth));
  const at::Tensor read = all.select(1, 0).nonzero().flatten();
  return {all.slice(1, 1).index_select(0, read).to(at::kDouble),
          at::tensor(truth).view({-1, columns}).index_select(0, read).to(at::kDouble)};
}

}  // namespace swav::methods
