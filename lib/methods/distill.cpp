// Distillation: from any crop of an image, the student learns to give what a frozen teacher made of
// the whole of it.

#include <cmath>

#include "methods/registry.h"
#include "methods/teacher_targets.h"

namespace swav::methods {
namespace {

struct DistillOptions {
  TeacherOptions teacher{weights::teacher_keys[0]};
  TeacherOptions second_teacher{weights::teacher_keys[1]};
  TargetOptions targets;
  double patch_weight = 0;
};

// Linear maps from the student's features to the targets, and from its last map to the teacher's.
class DistillHead : public model::Head {
 public:
  DistillHead(const nn::Scope& scope, int64_t features, int64_t dimensions,
              formats::Metadata teachers)
      : Head({.embedding = dimensions}),
        projection_(scope / "projection_head", features, dimensions),
        teachers_(std::move(teachers)) {}

  nn::Value embed(const nn::Value& features, nn::Pass& pass) const override {
    return unit_length(projection_(features, pass).to(at::kFloat));
  }

  formats::Metadata metadata() const override { return teachers_; }

  std::optional<nn::Linear> patch_projection;

 private:
  nn::Linear projection_;
  formats::Metadata teachers_;
};

class Distill : public Method {
 public:
  Distill(DistillOptions options, const Context& context)
      : options_(std::move(options)), teacher_(options_.teacher, context) {
    std::vector<const Teacher*> teachers = {&teacher_};
    if (options_.second_teacher.source)
      teachers.push_back(&second_teacher_.emplace(options_.second_teacher, context));
    formats::Metadata metadata;
    for (const Teacher* teacher : teachers)
      metadata.insert(teacher->metadata().begin(), teacher->metadata().end());
    targets_.emplace(options_.targets, teachers, context);

    const nn::Scope scope = context.model.head_scope();
    const model::Backbone& student = *context.model.backbone;
    auto head = std::make_unique<DistillHead>(scope, student.features(),
                                              options_.targets.dimensions, std::move(metadata));
    if (options_.patch_weight > 0) {
      const model::Model& teacher = teacher_.model();
      head->patch_projection.emplace(scope / "patch_head", student.stages().back().channels,
                                     teacher.backbone->stages().back().channels);
      const image::CropGroup& group = context.crops.front();
      const model::Kept applied =
          teacher.backbone->kept(teacher.spec.view.size).without_gradients();
      const double patches = std::pow(student.map_sides(group.size).back(), 2) *
                             teacher.backbone->stages().back().channels;
      context.setup.kept = {group.count * applied.activations,
                            group.count * (applied.floats + 6 * patches)};
    }
    head_ = &context.model.attach(std::move(head));
    context.setup.teacher = &teacher_.model();
  }

  void prepare(int64_t /*step*/, const Preparation& preparation) override {
    targets_->fill(preparation);
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor targets = targets_->of(step.batch.used);  // [images, dimensions]
    const at::Tensor embeddings = head_->embed(features.pooled, step.pass).tensor();
    at::Tensor total = embeddings.mul(targets.unsqueeze(1)).sum(2).mean().neg().add(1);
    if (options_.patch_weight > 0)
      total = total.add(patch_loss(features.maps.back(), step), options_.patch_weight);
    return total;
  }

  bool is_mean_over_images() const override { return true; }

 private:
  // The teacher sees the student's own crops, so this cannot be cached.
  at::Tensor patch_loss(const at::Tensor& map, const Step& step) const {
    const at::Tensor wanted =
        teacher_.patches(step.batch.views.front(), map.size(2), step.pass.type);
    const at::Tensor given =
        (*head_->patch_projection)(map.permute({0, 2, 3, 1}), step.pass).tensor().to(at::kFloat);
    return nn::unit_length(given).mul(nn::unit_length(wanted)).sum(3).mean().neg().add(1);
  }

  DistillOptions options_;
  Teacher teacher_;
  std::optional<Teacher> second_teacher_;
  std::optional<TeacherTargets> targets_;
  const DistillHead* head_ = nullptr;
};

Builder read_distill(config::Section section, int /*crops*/) {
  DistillOptions options;
  options.teacher.read(section, "The model to learn from: a run, a weight file or hf:OWNER/NAME");
  if (!options.teacher.source)
    section.reject("teacher",
                   "is required: the model to learn from, such as hf:facebook/dinov2-small");
  options.second_teacher.read(section, "Another, whose features join the first one's");
  options.targets.read(section);
  section.read(
      "patch_weight", options.patch_weight,
      "Weight of the loss on patch tokens, for dense tasks; it runs the teacher every step",
      config::at_least(0));
  Builder found = builder<Distill>(options);
  if (options.patch_weight > 0) {
    found.want = model::Want::maps;
    found.head_modules.emplace_back("patch_head");
  }
  return found;
}

const Registry<Entry> distill_entry([] { return Entry{"distill", read_distill}; });

}  // namespace
}  // namespace swav::methods
