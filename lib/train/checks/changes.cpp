#include "train/checks/changes.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "config/layers.h"
#include "config/paths.h"
#include "config/render.h"
#include "dataset/survey.h"
#include "dataset/tables/pairs.h"

namespace swav::train {
namespace {

constexpr int64_t max_sampled_images = 1024;
constexpr size_t max_sampled_bytes = 256 << 20;
constexpr std::string_view image_keys[] = {"data.path",         "monitor.knn.train",
                                           "monitor.knn.test",  "monitor.knn.images",
                                           "method.validation", "method.pairs"};

bool has_readable_images(std::string_view key, const fs::path& source, image::Reading reading) try {
  reading.skips_empty = false;
  dataset::require_readable(
      (key == "method.pairs" ? dataset::read_pairs(source).images : dataset::ImageSet::open(source))
          .read_as(reading));
  return true;
} catch (const InputError&) {
  return false;
}

std::string saved_images(const checkpoint::Checkpoint& start) {
  return images_key.in(start.info().metadata).value_or("unknown images");
}

std::vector<config::Change> find_changes(const Job& job, const Settings& earlier) {
  std::vector<config::Change> changes = job.settings.config.changes_from(earlier.config);
  for (config::Change& change : changes) {
    if (change.key != "train.length") continue;
    change.is_harmless = job.total_steps >= earlier.length.steps(job.steps_per_epoch);
  }
  return changes;
}

void report_changes(const Job& job, const std::vector<config::Change>& changes,
                    const fs::path& source, bool allow_changes) {
  std::string harmless;
  std::string serious;
  for (const config::Change& change : changes) {
    (change.is_harmless ? harmless : serious) +=
        fmt::format("\n  {}: {} -> {}", change.key, change.before, change.after);
  }
  if (!serious.empty() && !allow_changes) {
    throw InputError(
        "{} holds another run. Since {} these have changed:{}\nSet another output to "
        "start a new run, or add --force-resume to continue this one anyway.",
        job.settings.output.string(), source.string(), serious);
  }
  if (!changes.empty()) log::info("changed since {}:{}{}", source.string(), serious, harmless);
}

}  // namespace

std::string image_list_id(const dataset::ImageSet& images) {
  return fmt::format("{} images with fingerprint {:016x}", images.size(), images.fingerprint());
}

ImageSample::ImageSample(const dataset::ImageSet& images) : images_(images) {
  const Permutation order(images.size(), Random(0, Purpose::sampling));
  const int64_t count = std::min(images.size(), max_sampled_images);
  for (int64_t i = 0; i < std::min(count, images.prefetch_distance()); ++i)
    images.prefetch(order[i]);
  Hasher hasher;
  std::string bytes;
  for (size_t total = 0, i = 0; std::cmp_less(i, count) && total < max_sampled_bytes; ++i) {
    if (const int64_t later = i + images.prefetch_distance(); later < count)
      images.prefetch(order[later]);
    try {
      images.read(order[i], bytes);
      hasher.add(bytes);
      total += bytes.size();
      present_.push_back(order[i]);
    } catch (const image::BrokenImage&) {
      hasher.add("unreadable");
    }
  }
  hash_ = fmt::format("{:016x}", hasher.value());
}

void ImageSample::require_present(size_t most) const {
  std::string bytes;
  std::vector<dataset::Broken> gone;
  const size_t tried = std::min(most, present_.size());
  for (const int64_t image : std::span(present_).first(tried)) {
    try {
      images_.read(image, bytes);
    } catch (const image::BrokenImage& error) {
      gone.push_back({image, error.what()});
    }
  }
  if (gone.size() < std::min<size_t>(2, std::max<size_t>(tried, 1))) return;
  throw Error(
      "images in {} have vanished since the job began, such as {} ({}); check its file system",
      images_.source().string(), images_.name(gone[0].image), gone[0].reason);
}

bool has_lost_images(const Settings& settings) try {
  if (!fs::exists(settings.output / "metrics.jsonl")) return false;
  const Settings earlier = read_saved_settings(config::load_file(settings.output / "config.yaml"));
  const std::vector<config::Change> changes = settings.config.changes_from(earlier.config);
  return std::ranges::any_of(earlier.config.options, [&](const config::Option& option) {
    if (std::ranges::count(image_keys, option.key) == 0 ||
        std::ranges::count(changes, option.key, &config::Change::key) > 0)
      return false;
    const config::Node path = config::parse_yaml(option.value, option.key);
    return path.kind == config::Node::Kind::scalar &&
           !has_readable_images(option.key, path.text, earlier.data.reading);
  });
} catch (const InputError&) {
  return false;
}

bool has_other_images(const Job& job, const checkpoint::Checkpoint& start) {
  return saved_images(start) != image_list_id(job.images);
}

void check_changes(const Job& job, const checkpoint::Checkpoint& start,
                   const formats::Metadata& environment, bool allow_changes) {
  const int64_t step = start.info().step;
  const Settings earlier =
      read_saved_settings(config::parse_yaml(start.info().config, start.path().string()));
  std::vector<config::Change> changes = find_changes(job, earlier);
  if (has_other_images(job, start)) {
    changes.push_back({"the image list", saved_images(start), image_list_id(job.images)});
  }
  const formats::Metadata& then = start.info().metadata;
  const auto differs = [&](const weights::Key<std::string>& key) {
    return key.in(then) && key.in(then) != key.in(environment);
  };
  if (differs(hardware_key))
    changes.push_back({"the hardware", *hardware_key.in(then), *hardware_key.in(environment),
                       /*is_harmless=*/true});
  report_changes(job, changes, start.path(), allow_changes);
  if (differs(image_sample_key) && !has_other_images(job, start)) {
    log::warn(
        "images in {} have been replaced or removed under the same names since step {}; the run "
        "continues with the current files",
        job.images.source().string(), step);
  }

  const int64_t earlier_steps = earlier.length.steps(job.steps_per_epoch);
  if (earlier_steps != job.total_steps && step < job.total_steps) {
    const double before = earlier.optim.batch_factor(earlier.batch_size) *
                          earlier.schedule.rate(earlier.optim.lr, std::min(step, earlier_steps),
                                                earlier_steps, job.steps_per_epoch);
    log::info(
        "the schedule now spans {} steps, not {}: the learning rate goes from {:.3g} to {:.3g} "
        "at once, and to {:.3g} by the end",
        job.total_steps, earlier_steps, before, job.lr(step), job.lr(job.total_steps - 1));
  }
}

void check_changes(const Job& job, const fs::path& config_file, bool allow_changes) {
  std::optional<Settings> earlier;
  try {
    config::Node node = config::as_saved(config::load_file(config_file));
    // A user's own file may leave data.path to the command line, and that key may change freely.
    config::set_value(node, "data.path", config::quote(job.settings.data.path->string()), "");
    // No weights depend on these yet.
    for (const char* key : inherited_keys)
      config::set_value(node, key, job.settings.config.value(key), "");
    earlier = read_settings(std::move(node));
  } catch (const InputError&) {
    if (allow_changes) return;
    throw InputError(
        "{} is not this run's config, so the folder is used for something else; set another output",
        config_file.string());
  }
  report_changes(job, find_changes(job, *earlier), config_file, allow_changes);
}

}  // namespace swav::train
