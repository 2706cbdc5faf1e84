#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/safetensors.h"

// How checkpoints are named and stored: docs/reference/outputs.md is the specification.
namespace swav::checkpoint {

constexpr int format_version = 1;

// What a checkpoint says about its run. The texts may hold any bytes.
struct RunInfo {
  int64_t step = 0;            // steps completed
  std::string config;          // resolved, as YAML
  formats::Metadata metadata;  // the caller's own, such as `arch` and `mean`; exports carry it on
};

struct Contents {
  RunInfo info;
  std::set<std::string> model_names;  // the tensors that are not internal
  bool is_milestone = false;
};

// A checkpoint from a later release, which must not be taken for a damaged one.
class NewerFormat : public InputError {
 public:
  using InputError::InputError;
};

fs::path checkpoint_folder(const fs::path& run);              // RUN/checkpoints
fs::path checkpoint_path(const fs::path& run, int64_t step);  // .../step-00000123.safetensors
fs::path best_path(const fs::path& run);                      // .../best.safetensors

// The steps that have a file, intact or not, latest first.
std::vector<int64_t> saved_steps(const fs::path& run);

// Writes row-major CPU tensors, leaving the commit to the caller. Throws if a value is not finite.
void write_checkpoint(AtomicFile& file, const formats::Tensors& tensors, const Contents& contents);

// Whether the file claims to be a checkpoint, and not merely weights.
bool is_checkpoint(const formats::Header& header);

// These throw NewerFormat, or an InputError if a checksum fails. The first checks the header alone.
Contents read_contents(const formats::Header& header, const fs::path& path);
void verify(const formats::SafetensorsFile& file);

}  // namespace swav::checkpoint
