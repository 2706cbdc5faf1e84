#include "checkpoint/store.h"

#include <chrono>
#include <system_error>

#include "base/log.h"
#include "checkpoint/transfer.h"

namespace swav::checkpoint {
namespace {

void remove_or_warn(const fs::path& file) {
  std::error_code error;
  fs::remove(file, error);
  if (error) log::warn("cannot remove {}: {}", file.string(), error.message());
}

void remove_unfinished(const fs::path& folder) {
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (file.extension() == AtomicFile::suffix) remove_or_warn(file);
  }
}

// Counts back `keep` intact checkpoints from the one at `newest`, and removes the earlier ones. A
// file whose header cannot be read stays, since it may be a milestone on a disk that will recover.
void remove_old(const fs::path& run, int64_t newest, int keep) {
  std::vector<int64_t> earlier = saved_steps(run);
  std::erase_if(earlier, [&](int64_t step) { return step >= newest; });
  if (std::ssize(earlier) < keep) return;
  int intact = 1;
  for (const int64_t step : earlier) {
    const fs::path path = checkpoint_path(run, step);
    try {
      if (intact < keep) {
        verify(formats::SafetensorsFile(path));
        ++intact;
      } else if (!read_contents(formats::SafetensorsFile(path).header(), path).is_milestone) {
        remove_or_warn(path);
      }
    } catch (const Error& error) {
      if (intact < keep) log::warn("not counting a damaged checkpoint: {}", error.what());
    }
  }
}

void write(const fs::path& path, const formats::Tensors& tensors, const Contents& contents,
           const Store::Hook& before_commit) {
  try {
    make_folder(path.parent_path());
    remove_unfinished(path.parent_path());
    AtomicFile file(path);
    write_checkpoint(file, tensors, contents);
    if (before_commit) before_commit();
    file.commit();
  } catch (const std::exception& error) {
    throw Error("step {} was not saved, and earlier checkpoints are unharmed: {}",
                contents.info.step, error.what());
  }
}

}  // namespace

void Options::read(config::Section section) {
  section = section.harmless();
  section.read("every", every, "How often to save a checkpoint; the last step is always saved",
               config::interval);
  section.read("keep", keep, "How many of the latest checkpoints to keep", config::at_least(1));
  section.read("milestones", milestones, "How often to save a checkpoint that is never deleted",
               config::above(0));
}

Store::Store(fs::path run, const Options& options, int64_t steps_per_epoch,
             const dist::Group& group)
    : run_(std::move(run)),
      keep_(options.keep),
      milestone_steps_(options.milestones ? options.milestones->steps(steps_per_epoch) : 0),
      group_(group) {}

bool Store::is_milestone(int64_t step) const {
  return milestone_steps_ > 0 && step > 0 && step % milestone_steps_ == 0;
}

void Store::save(const State& state, RunInfo info, Hook before_commit) {
  start_writing(state, std::move(info), std::move(before_commit), /*is_best=*/false);
}

void Store::save_best(const State& state, RunInfo info, Hook before_commit) {
  start_writing(state, std::move(info), std::move(before_commit), /*is_best=*/true);
}

void Store::start_writing(const State& state, RunInfo info, Hook before_commit, bool is_best) {
  wait();
  Contents contents{.is_milestone = is_milestone(info.step)};
  contents.info = std::move(info);
  formats::Tensors snapshot;
  for (const State::Entry& entry : state.entries()) {
    snapshot[entry.name] = collect(entry, group_);
    if (entry.role != State::Role::internal) contents.model_names.insert(entry.name);
  }
  if (group_.rank() != 0) return;

  writing_ =
      std::async(std::launch::async,
                 [run = run_, keep = keep_, is_best, snapshot = std::move(snapshot),
                  contents = std::move(contents), hook = std::move(before_commit)]() mutable {
                   // The future keeps this closure until the next call, but the snapshot's memory
                   // can go at once.
                   write(is_best ? best_path(run) : checkpoint_path(run, contents.info.step),
                         std::exchange(snapshot, {}), contents, hook);
                   if (!is_best) remove_old(run, contents.info.step, keep);
                 });
}

void Store::throw_if_failed() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    writing_.get();
}

void Store::wait() {
  if (writing_.valid()) writing_.get();
}

}  // namespace swav::checkpoint
