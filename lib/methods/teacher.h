#pragma once

#include <optional>
#include <string>
#include <vector>

#include "methods/method.h"
#include "weights/origin.h"

namespace swav::methods {

struct TeacherOptions {
  weights::TeacherKeys stored;
  std::optional<fs::path> source;
  config::Auto<int> size;

  const std::string& key() const { return stored.source.name; }  // in the section `method`

  // Declares that key, and the same with `_size`.
  void read(config::Section section, std::string_view description);
};

// A frozen backbone that another learns from. It is the model's network of that key, and its spec
// joins the checkpoints' metadata, so a resume needs neither its source nor a network.
class Teacher {
 public:
  // Reads the source, unless the run's latest checkpoint holds this teacher.
  Teacher(const TeacherOptions& options, const Context& context);

  const model::Model& model() const { return model_; }

  // Under `KEY` its source, and beside that what builds it again.
  const formats::Metadata& metadata() const { return metadata_; }

  // The last map of crops that the student sees, as a device::Batch has them, resized to
  // `side`: float32 [images x crops, side, side, channels].
  at::Tensor patches(const at::Tensor& crops, int64_t side, at::ScalarType type) const;

 private:
  model::Model assemble(const TeacherOptions& options, const Context& context);

  formats::Metadata metadata_;
  const model::Model& model_;
  image::Reading reading_;  // the student's
};

}  // namespace swav::methods
