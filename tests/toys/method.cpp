// A toy method with a moving teacher. From every crop, the student learns the teacher's embedding
// of the first. The teacher is an average of the student, and is what the run gives.

#include <c10/core/GradMode.h>

#include "methods/registry.h"

namespace swav::methods {
namespace {

class MeanTeacher : public Method {
 public:
  MeanTeacher(double momentum, const Context& context)
      : momentum_(momentum), student_(context.model), head_(context.model.attach_projection()) {
    model::Model teacher(context.model.spec, context.device);
    teacher.attach_projection();
    teacher_ = &context.model.add_network("average", std::move(teacher), /*stands_for_model=*/true);
  }

  void start() override {
    for (const State::Entry& entry : teacher_->state.entries()) entry.tensor.copy_(students(entry));
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor embeddings = head_.projection(features.pooled, step.pass);
    return embeddings.sub(target(step).unsqueeze(1)).square().sum(2).mean();
  }

  void finish(const Step& /*step*/, const at::Tensor& accepted) override {
    for (const State::Entry& entry : teacher_->state.entries()) {
      if (entry.tensor.is_floating_point())
        entry.tensor.copy_(
            students(entry).lerp(entry.tensor, momentum_).where(accepted, entry.tensor));
    }
  }

 private:
  at::Tensor students(const State::Entry& entry) const {
    return student_.state.find(entry.name)->tensor.detach();
  }

  at::Tensor target(const Step& step) const {
    const c10::NoGradGuard no_gradients;
    nn::Pass pass(nn::Mode::evaluate, step.pass.type);
    const at::Tensor features = teacher_->encode(std::span(step.batch.views).first(1), pass).pooled;
    return teacher_->head->embed(features.select(1, 0), pass).tensor();
  }

  double momentum_;
  const model::Model& student_;
  const model::PrototypeHead& head_;
  const model::Model* teacher_;
};

Builder read_mean_teacher(config::Section section, int /*crops*/) {
  double momentum = 0.8;
  section.read("momentum", momentum, "The share of the teacher that a step keeps",
               config::probability);
  return builder<MeanTeacher>(momentum);
}

const Registry<Entry> mean_teacher_entry([] { return Entry{"mean_teacher", read_mean_teacher}; });

}  // namespace
}  // namespace swav::methods
