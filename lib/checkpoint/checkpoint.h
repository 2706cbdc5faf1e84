#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/format.h"
#include "distributed/group.h"
#include "state/state.h"

namespace swav::checkpoint {

using SharedFile = std::shared_ptr<const formats::SafetensorsFile>;

// An internal tensor that a checkpoint and a state do not have in common.
struct Mismatch {
  std::string name;
  std::string problem;  // reads on from the name: "is not in the checkpoint"
};

// A checkpoint whose checksums hold. Every rank of `group`, a CPU group, makes the calls that take
// one, and gets the same result or the same InputError. Only rank 0 opens files.
class Checkpoint {
 public:
  // The latest intact checkpoint of a run folder, after a warning for each later one that is
  // damaged; nothing if there are none. Throws if none is intact, or if a format is too new.
  static std::optional<Checkpoint> latest(const fs::path& run,
                                          const dist::Group& group = dist::alone());

  // That file, or the latest of that run folder.
  static Checkpoint open(const fs::path& source, const dist::Group& group = dist::alone());

  // A run's best checkpoint if the latest still tracks a best score, or else the latest. It makes
  // no collective call.
  static Checkpoint best_or_latest(const fs::path& run);

  const fs::path& path() const { return path_; }
  const RunInfo& info() const { return contents_.info; }

  // The internal tensors that are missing, extra, or of another shape or dtype. Throws if that is
  // true of a parameter or statistic.
  std::vector<Mismatch> mismatches(const State& state) const;

  // Overwrites the state's tensors in place, each rank taking its share of the sharded ones. The
  // mismatches() stay as they are. To keep more of them fresh, pass a state without them.
  void restore(const State& state, const dist::Group& group = dist::alone()) const;

  // The parameters and statistics. Only on rank 0.
  formats::Tensors model_tensors() const;

  // The tensors whose names have that prefix, without it. Only on rank 0.
  formats::Tensors tensors_under(const std::string& prefix) const;

 private:
  Checkpoint() = default;

  // Tells all ranks about the file, if any, that `find` gives on rank 0.
  static std::optional<Checkpoint> share(const dist::Group& group,
                                         const std::function<SharedFile()>& find);

  fs::path path_;
  formats::Header header_;
  Contents contents_;
  SharedFile file_;  // null on other ranks
};

}  // namespace swav::checkpoint
