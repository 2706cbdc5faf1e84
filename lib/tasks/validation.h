#pragma once

#include "tasks/task.h"

namespace swav::tasks {

using ScoreFunction =
    std::function<eval::Metrics(const eval::Extractor&, const dataset::ImageSet&)>;

// An evaluator that is a function of its images.
std::unique_ptr<eval::Evaluator> make_evaluator(dataset::ImageSet images, ScoreFunction score);

// Adds the evaluator that `open` makes for the config's `key`, once its images are found readable.
void add_evaluator(methods::Validation& validation, const Context& context, std::string_view key,
                   const std::function<std::unique_ptr<eval::Evaluator>()>& open);

struct ValidationOptions {
  std::optional<fs::path> images;
  std::optional<fs::path> annotations;
  config::Duration every = config::epochs(1);
  std::string metric;

  // The first of `metrics` is the default. A dense task has annotations apart from its images.
  void read(config::Section section, const std::vector<std::string>& metrics, bool is_dense);

  // Gives the run its Validation, if there are such images.
  void set_up(const eval::TaskHead& head, const Context& context,
              bool is_lower_better = false) const;
};

}  // namespace swav::tasks
