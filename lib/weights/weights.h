#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "distributed/group.h"
#include "formats/tensors.h"
#include "state/state.h"
#include "weights/metadata.h"

namespace swav::weights {

// A model's tensors on the CPU, named as torchvision and the original SwAV name them.
struct Weights {
  fs::path file;
  formats::Tensors tensors;
  formats::Metadata metadata;         // a checkpoint's RunInfo::metadata, or a file's own
  std::optional<std::string> config;  // of the run, if the file is a checkpoint
  fs::path working_directory;         // of that run; empty if unknown
  std::string family;                 // of its backbone
  std::string source;                 // as it was named; from the hub, with its commit

  std::optional<std::string> wanted;  // the NAME of `FILE#NAME`

  // Whether this program wrote them.
  bool is_ours() const { return config || keys::version.in(metadata); }

  // 0 unless the tensor is there, with that many dimensions.
  int64_t extent(std::string_view name, int64_t dimensions, int64_t dim) const;
};

// Whether it is `hf:OWNER/NAME[@REVISION]`, and no file's name.
bool is_on_hub(const fs::path& source);

// Reads a run folder's chosen checkpoint, a checkpoint, a safetensors or PyTorch file of any
// name, or a model of the hub, by its name or folder. The tensors keep the names that they have
// there. Throws InputError.
Weights read_file_of(const fs::path& source);

struct LoadReport {
  using Counts = std::map<std::string, int64_t>;  // of tensors, in the backbone and other modules

  Counts loaded;
  Counts fresh;    // the model's, left as they were
  Counts skipped;  // the file's, not used

  // For the log: "loaded backbone (318 tensors); skipped in the file: fc (2 tensors)".
  std::string summary() const;
};

// Copies weights into the state's parameters and statistics, converting their type. Each module of
// the head, such as `projection_head`, is loaded only if all of it fits, and of a sharded tensor
// each of `ranks` takes its share. Throws InputError, with nothing changed, if the file's backbone
// is incomplete, misshapen, deeper or not finite.
LoadReport load_weights(const Weights& weights, const State& state,
                        const dist::Group& ranks = dist::alone());

// A file to share, of the current weights_version: PyTorch's for `.pth` and `.pt`, and otherwise
// safetensors. Its origin has only public names.
void write_weights(const fs::path& path, const formats::Tensors& tensors,
                   formats::Metadata metadata);

}  // namespace swav::weights
