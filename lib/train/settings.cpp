#include "train/settings.h"

#include <numeric>

#include <fmt/ranges.h>

#include "config/layers.h"
#include "config/paths.h"
#include "config/reader.h"
#include "tasks/task.h"

namespace swav::train {
namespace {

using config::at_least;

void read_train(config::Section section, Settings& settings) {
  section.read("batch_size", settings.batch_size, "Images in a step, over all ranks",
               config::between(1, 1 << 24));
  section.read(
      "micro_batch", settings.micro_batch,
      "Images that a rank puts through the backbone at once; the loss still sees the whole batch",
      at_least(1));
  section.read("length", settings.length, "How long to train; a resume may raise it",
               config::above(0));
  section = section.harmless();
  section.read("log_every", settings.log_every,
               "How often to write a line, besides at the last step", config::interval);
  section.read("threads", settings.device.threads,
               "Compute threads of each rank; auto is its CPUs, or 1 beside a GPU",
               config::between(1, 4096));
  section.read("max_skipped_steps", settings.max_skipped_steps,
               "Steps in a row with non-finite values that stop the run", at_least(1));
}

void read_small_start(config::Section section, SmallStart& start) {
  section.read("factor", start.factor, "Multiplies the size of every crop",
               {.low = 0, .high = 1, .excludes_low = true});
  section.read("until", start.until, "When they get their full size");
}

void read_knn(config::Section section, KnnOptions& knn) {
  section.read("train", knn.train, "Labelled images that vote: class folders or a path,label list");
  section.read("test", knn.test, "Labelled images to classify");
  section.read("images", knn.images,
               "In place of those two: labelled images, each classified by all the others");
  section.read("sample", knn.sample, "Take at most this many of each set", at_least(2));
  section.read("start_size", knn.start_size,
               "Also score model.init at this size, which is its own, as a baseline",
               config::between(1, 4096));
  section.read("every", knn.every, "How often, besides before the first step and at the end",
               config::interval);
  section.read("neighbours", knn.rule.neighbours, "How many vote", config::between(1, 10'000));
  section.read("temperature", knn.rule.temperature,
               "A vote's weight is exp(similarity / temperature)", config::above(0));
  if (knn.images && (knn.train || knn.test)) {
    section.reject("images", "replaces train and test; remove either it or them");
  } else if (!knn.images && (!knn.train || !knn.test)) {
    section.reject(knn.train ? "test" : "train",
                   "is required: a folder with a subfolder for each class");
  }
}

void read_all(config::Section root, Settings& settings) {
  root.read("seed", settings.seed, "Every random choice follows from it", at_least(0));
  root.read("output", settings.output, "The run's folder; if it holds a run, that is resumed")
      .harmless();
  require_local_output(settings.output);
  settings.device.read(root);
  read(root.section("data"), settings.data);
  settings.device.workers = settings.data.workers;
  read(root.section("augment"), settings.augment, settings.data.reading.is_rgb());
  root.section("augment").optional_section("start_small", settings.small_start,
                                           "Begin with smaller crops, whose steps are cheaper",
                                           read_small_start);
  settings.model.read(root.section("model"));
  settings.method.read(root.section("method"), settings.augment.crop_count());
  settings.optim.read(root.section("optim"));
  settings.schedule.read(root.section("schedule"));
  read_train(root.section("train"), settings);
  settings.checkpoint.read(root.section("checkpoint"));
  config::Section monitor = root.section("monitor").harmless();
  monitor.optional_section("knn", settings.knn,
                           "Score the backbone by weighted kNN while it trains", read_knn);
  monitor.read("report", settings.report, "Write report.html when the run finishes");
  settings.distributed.read(root.section("distributed"));
  root.section("debug")
      .read("anomalies", settings.finds_anomalies,
            "Stop at the first NaN, and name the operation that made it; slow")
      .harmless();
  if (settings.finds_anomalies) settings.device.kernels = device::Kernels::references;
  const bool is_dense = settings.method.builder.is_dense;
  for (image::CropGroup& group : settings.augment.crops) {
    group.reaches_ends = settings.data.view == image::View::Kind::whole;
    // A mask's pixels keep their shape.
    if (is_dense && !group.is_stretched) group.is_stretched = false;
  }
  if (settings.data.targets && !is_dense)
    root.reject("data.targets",
                "is for segmentation and detection; other labels come from data.path");

  const int64_t group = settings.model.batch_norm_images.value_or(settings.batch_size);
  if (group < settings.batch_size && settings.batch_size % group != 0) {
    root.reject("model.batch_norm_images",
                fmt::format("must divide train.batch_size, which is {}, got {} ({} does)",
                            settings.batch_size, group, std::gcd(group, settings.batch_size)));
  }
}

}  // namespace

model::Spec Settings::spec() const {
  return {
      {data.reading, image::View::of(data.view, augment.largest_size()), augment.mean, augment.std},
      model,
      config};
}

void Settings::take_value_range(const std::vector<double>& range) {
  if (range == data.reading.decoding.value_range) return;
  data.reading.decoding.value_range = range;
  std::ranges::find(config.options, "data.value_range", &config::Option::key)->value =
      fmt::to_string(range);
}

Settings read_settings(config::Node merged) {
  config::Reader reader(tasks::with_implied_keys(std::move(merged)));
  Settings settings;
  read_all(reader.root(), settings);
  settings.config = reader.finish();
  return settings;
}

Settings read_saved_settings(config::Node saved, const fs::path& working_directory) {
  if (!saved.value_at("data.view")) {
    const std::string place = saved.place;
    for (const auto& [key, yaml] : model::unrecorded_preprocessing)
      config::set_value(saved, "data." + key, yaml, place);
  }
  return read_settings(config::as_saved(std::move(saved), working_directory));
}

void use_saved_settings(const config::Node& saved, const fs::path& working_directory,
                        const std::function<void(const Settings&)>& use) {
  std::error_code gone;
  std::exception_ptr first_error;
  if (!fs::equivalent(working_directory, ".", gone) && !working_directory.empty()) {
    try {
      use(read_saved_settings(saved, working_directory));
      return;
    } catch (const InputError&) {
      first_error = std::current_exception();
    }
  }
  try {
    use(read_saved_settings(saved));
  } catch (const InputError&) {
    std::rethrow_exception(first_error ? first_error : std::current_exception());
  }
}

std::vector<config::Option> declared_options(std::string_view method, std::string_view arch,
                                             std::string_view head) {
  config::Node node;
  config::set_value(node, "method.name", method, "");
  config::set_value(node, "model.arch", arch, "");
  if (!head.empty()) config::set_value(node, "method.head", head, "");
  config::Reader reader(std::move(node));
  Settings settings;
  read_all(reader.root(), settings);
  return reader.options();
}

}  // namespace swav::train
