#include "methods/moving_teacher.h"

namespace swav::methods {

MovingTeacher::MovingTeacher(model::Model& student, model::Model network)
    : student_(student),
      teacher_(student.add_network("average", std::move(network), /*stands_for_model=*/true)) {
  for (const State::Entry& entry : teacher_.state.entries()) {
    const at::Tensor& source = student.state.find(entry.name)->tensor;
    if (source.requires_grad()) parameters_.emplace_back(entry.tensor, source);
  }
}

void MovingTeacher::copy_student() const {
  for (const State::Entry& entry : teacher_.state.entries())
    entry.tensor.copy_(student_.state.find(entry.name)->tensor.detach());
}

void MovingTeacher::follow(double momentum, const at::Tensor& accepted) const {
  const at::Tensor share = accepted.to(at::kFloat).mul(1 - momentum);
  for (const auto& [own, students] : parameters_) own.lerp_(students.detach(), share);
}

}  // namespace swav::methods
