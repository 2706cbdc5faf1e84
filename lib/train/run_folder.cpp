#include "train/run_folder.h"

#include <set>

#include "base/error.h"
#include "base/log.h"
#include "train/changes.h"

namespace swav::train {
namespace {

constexpr std::string_view config_heading = "# The run's config, fully resolved by swav-train.\n";

// What a reader of the weights needs to know, and the images that the position refers to.
checkpoint::Label describe_run(const Job& job, const model::Model& model, int64_t step) {
  formats::Metadata metadata = model.metadata();
  metadata["images"] = describe_images(job.images);
  metadata["method"] = job.settings.method.name;
  return {step, job.settings.config.yaml(), std::move(metadata)};
}

// `method` for method.queue: the tensors of one component only make sense together.
std::string owner(const std::string& name) { return name.substr(0, name.find('.')); }

}  // namespace

RunFolder::RunFolder(const Job& job, const ResumeFlags& flags, const dist::World& world)
    : job_(job),
      world_(world),
      store_(job.settings.output, job.settings.checkpoint, job.steps_per_epoch, world.host()) {
  const fs::path& folder = job.settings.output;
  world.on_lead([&] { lock_.emplace(folder); });
  start_ = checkpoint::Checkpoint::latest(folder, world.host());
  if (start_) {
    origin_ = Origin::resumed;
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
    if (start_) check_changes(job, *start_, flags.force || origin_ == Origin::branched);
  });
}

void RunFolder::restore(const model::Model& model) const {
  const State& state = model.state;
  std::set<std::string> afresh;
  if (has_other_images(job_, *start_)) afresh = {"method", "data"};
  if (origin_ == Origin::branched) afresh.insert("health");  // so that it can warn again
  for (const checkpoint::Mismatch& mismatch : start_->mismatches(state)) {
    if (afresh.insert(owner(mismatch.name)).second) {
      log::warn("{} {}, so the state under {}.* starts afresh", mismatch.name, mismatch.problem,
                owner(mismatch.name));
    }
  }
  State kept;
  for (const State::Entry& entry : state.entries()) {
    if (entry.role != State::Role::internal || !afresh.contains(owner(entry.name))) kept.add(entry);
  }
  start_->restore(kept, world_.host());
  if (model.has_other_classes(start_->label().metadata)) {
    log::warn(
        "the classifier goes on from one that was trained on other classes; for a fresh one, "
        "start a new run with model.init");
  }
  log::info("{} from {}", origin_ == Origin::resumed ? "resuming" : "branching",
            start_->path().string());
}

void RunFolder::open() {
  if (world_.is_lead()) log::copy_to(job_.settings.output / "train.log");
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
  store_.save(model.state, describe_run(job_, model, step), [this, sync] {
    check_lock();
    sync();
  });
}

void RunFolder::save_best(const model::Model& model, int64_t step) {
  check_lock();
  store_.save_best(model.state, describe_run(job_, model, step), [this] { check_lock(); });
}

void RunFolder::check_lock() const {
  if (lock_) lock_->check();
}

}  // namespace swav::train
