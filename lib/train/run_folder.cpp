#include "train/run_folder.h"

#include <set>

#include "base/log.h"
#include "base/text.h"
#include "monitor/metrics_file.h"

namespace swav::train {
namespace {

const weights::Key<std::string> method_key("method", "A run's `method.name`");

constexpr std::string_view config_heading = "# The run's config, fully resolved by swav-train.\n";

// `method` for method.queue: the tensors of one component only make sense together.
std::string owner(const std::string& name) { return name.substr(0, name.find('.')); }

}  // namespace

RunFolder::RunFolder(const Job& job, const ResumeFlags& flags, const dist::World& world,
                     const device::Hardware& hardware)
    : job_(job),
      world_(world),
      store_(job.settings.output, job.settings.checkpoint, job.steps_per_epoch, world.host()) {
  const fs::path& folder = job.settings.output;
  world.on_lead([&] {
    lock_.emplace(folder);
    environment_ = {{hardware_key.name,
                     fmt::format("{} on {}", count_of(world.size(), "rank"), hardware.text())},
                    {image_sample_key.name, sample_.emplace(job.images).hash()}};
  });
  start_ = checkpoint::Checkpoint::latest(folder, world.host());
  if (start_) {
    origin_ = Origin::resumed;
    if (flags.branch_from)
      log::info("{} has checkpoints of its own, so --branch-from is not used", folder.string());
  } else if (flags.branch_from) {
    start_ = checkpoint::Checkpoint::open(*flags.branch_from, world.host());
    origin_ = Origin::branched;
    if (first_step() >= job.total_steps) {
      job.settings.config.refuse(
          "train.length", fmt::format("ends at step {}, but the branch starts at step {}; raise it",
                                      job.total_steps, first_step()));
    }
  }
  world.on_lead([&] {
    if (origin_ != Origin::resumed && fs::exists(folder / "config.yaml")) {
      check_changes(job, folder / "config.yaml", flags.force);
    }
    if (start_)
      check_changes(job, *start_, environment_, flags.force || origin_ == Origin::branched);
  });
}

void RunFolder::restore(const model::Model& model) const {
  const State& state = model.state;
  std::set<std::string> reset;
  if (has_other_images(job_, *start_)) reset = {"method", "data"};
  if (origin_ == Origin::branched) {
    reset.insert("health");                       // so that it can warn again
    reset.insert({"teacher", "second_teacher"});  // which were loaded from their current files
  }
  // A part with a source of its own, such as a teacher, is in the metadata under its name.
  formats::Metadata theirs = start_->info().metadata;
  for (const auto& [part, source] : model.metadata()) {
    if (theirs[part] != source) reset.insert(part);
  }
  for (const checkpoint::Mismatch& mismatch : start_->mismatches(state)) {
    // The best checkpoint has the true `best.*`, which come and go with monitor.knn.
    if (reset.insert(owner(mismatch.name)).second && owner(mismatch.name) != "best") {
      log::warn("{} {}, so the state under {}.* starts afresh", mismatch.name, mismatch.problem,
                owner(mismatch.name));
    }
  }
  State kept;
  for (const State::Entry& entry : state.entries()) {
    if (entry.role != State::Role::internal || !reset.contains(owner(entry.name))) kept.add(entry);
  }
  start_->restore(kept, world_.host());
  if (model.has_other_classes(start_->info().metadata)) {
    log::warn(
        "the checkpoint's classifier was trained on other classes; for a fresh one, "
        "start a new run with model.init");
  }
  log::info("{} from {}", origin_ == Origin::resumed ? "resuming" : "branching",
            start_->path().string());
}

void RunFolder::open() {
  if (!world_.is_lead()) return;
  const fs::path& folder = job_.settings.output;
  log::copy_to(folder / "train.log");
  const int64_t reached = monitor::MetricsFile::last_step(folder / "metrics.jsonl");
  if (origin_ == Origin::resumed) {
    if (reached > first_step()) {
      log::info(
          "the run had reached step {}, but its latest intact checkpoint is of step {}, so the "
          "steps between are repeated",
          reached, first_step());
    }
  } else if (reached > 0 || fs::exists(checkpoint::best_path(folder))) {
    archive_history(reached);
  } else {
    log::info("starting a new run in {}", fs::absolute(folder).string());
  }
}

void RunFolder::archive_history(int64_t reached) const {
  const fs::path& folder = job_.settings.output;
  fs::path aside;
  for (int attempt = 1; aside.empty() || fs::exists(aside); ++attempt)
    aside = folder / fmt::format("attempt-{}", attempt);
  log::warn(
      "the run in {} had reached step {}, but has no checkpoint, so it starts over. Its history "
      "goes to {}. If its checkpoints were moved, stop this job and put both back",
      folder.string(), reached, aside.string());
  make_folder(aside);
  // The metrics go last, so that a kill meanwhile leaves the sign of an earlier attempt.
  for (const fs::path& file : {checkpoint::best_path(folder), folder / "report.html",
                               folder / "tensorboard", folder / "metrics.jsonl"}) {
    if (!fs::exists(file)) continue;
    fs::copy(file, aside / file.filename(),
             fs::copy_options::recursive);  // It may be on another disk.
    fs::remove_all(file);
  }
}

void RunFolder::require_images(size_t most) const {
  world_.on_lead([&] { sample_->require_present(most); });
}

// What a reader of the weights needs to know, and the images that the position refers to.
checkpoint::RunInfo RunFolder::run_info(const model::Model& model, int64_t step) const {
  formats::Metadata metadata = model.metadata();
  metadata.insert(environment_.begin(), environment_.end());
  images_key.set(metadata, image_list_id(job_.images));
  method_key.set(metadata, job_.settings.method.name);
  std::error_code gone;
  weights::keys::working_directory.set(metadata, percent_encode(fs::current_path(gone).native()));
  return {step, job_.settings.config.yaml(), std::move(metadata)};
}

void RunFolder::record() {
  if (std::exchange(is_recorded_, true) || !world_.is_lead()) return;
  const fs::path file = job_.settings.output / "config.yaml";
  if (fs::exists(file)) {
    const std::string old = read_file(file);
    // The user's own file, with its comments, is not ours to overwrite.
    if (!old.starts_with(config_heading))
      write_atomically(job_.settings.output / "config.given.yaml", old);
  }
  write_atomically(file, std::string(config_heading) + job_.settings.config.yaml());
  job_.images.save_listing(job_.listing_file());
}

void RunFolder::save(const model::Model& model, int64_t step, const std::function<void()>& sync) {
  check_lock();  // Saving clears away unfinished files, which might be a new holder's.
  record();
  store_.save(model.state, run_info(model, step), [this, sync] {
    check_lock();
    sync();
  });
}

void RunFolder::save_best(const model::Model& model, int64_t step,
                          std::optional<int64_t> image_size) {
  check_lock();
  checkpoint::RunInfo best = run_info(model, step);
  if (image_size) weights::keys::image_size.set(best.metadata, *image_size);
  store_.save_best(model.state, best, [this] { check_lock(); });
}

void RunFolder::check_lock() const {
  if (lock_) lock_->check();
}

}  // namespace swav::train
