#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "distributed/group.h"
#include "formats/tensors.h"
#include "state/state.h"

namespace swav::checkpoint {

// A model's tensors on the CPU, named as torchvision and the original SwAV name them.
struct Weights {
  fs::path file;
  formats::Tensors tensors;
  formats::Metadata metadata;         // a checkpoint's Label::metadata, or a safetensors file's own
  std::optional<std::string> config;  // of the run, if the file is a checkpoint
};

// Reads a run folder's latest whole checkpoint, a checkpoint, or a safetensors or PyTorch file of
// any name. Wrappers such as `state_dict` and `module.` are removed. Throws InputError.
Weights read_weights(const fs::path& source);

struct LoadReport {
  std::vector<std::string> loaded;
  std::vector<std::string> fresh;    // the model's, left as they were
  std::vector<std::string> skipped;  // the file's, not used

  // For the log: "loaded backbone (318 tensors); skipped in the file: fc (2 tensors)".
  std::string summary() const;
};

// Copies weights into the state's parameters and statistics, converting their type. Each head
// (`projection_head`, `prototypes`, `fc`, `class_centres`) is loaded only if all of it fits, and
// of a sharded tensor each of `ranks` takes its share. Throws InputError, with nothing changed, if
// the file's backbone is incomplete, misshapen, deeper or not finite.
LoadReport load_weights(const Weights& weights, const State& state,
                        const dist::Group& ranks = dist::alone());

// Writes the backbone, and the heads if asked, as `.safetensors` (with the metadata) or `.pth`.
// Returns the number of tensors.
size_t export_weights(const Weights& weights, const fs::path& path, bool with_head);

}  // namespace swav::checkpoint
