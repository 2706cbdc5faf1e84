#pragma once

#include <functional>
#include <optional>

#include "checkpoint/checkpoint.h"
#include "checkpoint/run_lock.h"
#include "checkpoint/store.h"
#include "train/checks/changes.h"

namespace swav::train {

// The flags that say what to do with earlier work.
struct ResumeFlags {
  bool force = false;                   // resume although the config or the images have changed
  std::optional<fs::path> branch_from;  // start from this checkpoint, if the folder has none yet
};

// A job's claim to its output folder, and the run that it finds there. All ranks make every call.
class RunFolder {
 public:
  enum class Origin { fresh, resumed, branched };

  // Throws InputError, having changed nothing, if the folder is in use or holds another run.
  RunFolder(const Job& job, const ResumeFlags& flags, const dist::World& world,
            const device::Hardware& hardware);

  Origin origin() const { return origin_; }
  int64_t first_step() const { return start_ ? start_->info().step : 0; }

  // Loads the checkpoint that the run starts from. Not for a fresh one.
  void restore(const model::Model& model) const;

  // Starts train.log, and says where the run starts. Call it once nothing more can refuse the job.
  void open();

  // Writes config.yaml and the image listing, once. Until then no run owns the folder, so a config
  // that fails before its first step can be corrected freely.
  void record();

  // Writes a checkpoint in the background. `sync` runs there, just before it takes effect.
  void save(const model::Model& model, int64_t step, const std::function<void()>& sync);

  // The same for the best checkpoint.
  // With `image_size`, the checkpoint says that it is to be used at that size.
  void save_best(const model::Model& model, int64_t step, std::optional<int64_t> image_size);

  // Throws Error on all ranks if the images have vanished, checking at most `most` of them.
  void require_images(size_t most) const;

  checkpoint::Store& store() { return store_; }

  // Throws if another job has taken the folder while this one was suspended.
  void check_lock() const;

 private:
  checkpoint::RunInfo run_info(const model::Model& model, int64_t step) const;
  void archive_history(int64_t reached) const;

  const Job& job_;
  const dist::World& world_;
  std::optional<checkpoint::RunLock> lock_;  // on rank 0
  std::optional<ImageSample> sample_;        // likewise
  formats::Metadata environment_;
  checkpoint::Store store_;
  std::optional<checkpoint::Checkpoint> start_;
  Origin origin_ = Origin::fresh;
  bool is_recorded_ = false;
};

}  // namespace swav::train
