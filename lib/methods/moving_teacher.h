#pragma once

#include "methods/method.h"

namespace swav::methods {

// An exponential moving average of a model's parameters, which is scored and exported in its place.
// Its batch norm keeps statistics of its own.
class MovingTeacher {
 public:
  // `network` has the same backbone and head as the student.
  MovingTeacher(model::Model& student, model::Model network);

  const model::Model& model() const { return teacher_; }

  void copy_student() const;

  // Keeps `momentum` of each parameter, or all of it where the bool scalar `accepted` is false.
  void follow(double momentum, const at::Tensor& accepted) const;

 private:
  const model::Model& student_;
  const model::Model& teacher_;
  std::vector<std::pair<at::Tensor, at::Tensor>> parameters_;  // the teacher's and the student's
};

}  // namespace swav::methods
