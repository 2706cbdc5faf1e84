#pragma once

#include <array>

#include "base/files.h"
#include "weights/metadata.h"

// The metadata that tells which models weights have learned from.
namespace swav::weights {

inline const Key<std::string> initial_weights_key(
    "start",
    "The source of `model.init`. `start.licence` is a local model's licence, and `start.teacher` "
    "and so on are its own origin");

struct TeacherKeys {
  explicit TeacherKeys(const std::string& name)
      : source(name, "Its source, with further keys as for `start`"),
        given(name + "_given", "In a checkpoint, that source as the config has it"),
        spec(name + "_spec", "In a checkpoint, the YAML that builds it again") {}

  Key<std::string> source;
  Key<std::string> given;
  Key<std::string> spec;
};

inline const std::array teacher_keys = {TeacherKeys("teacher"), TeacherKeys("second_teacher")};

// The keys that hold a percent-encoded source.
inline const std::array origin_keys = {teacher_keys[0].source.name, teacher_keys[1].source.name,
                                       initial_weights_key.name};

// Those entries of `metadata`.
formats::Metadata origin_in(const formats::Metadata& metadata);

// For a file to share: a local model loses its folders, and gains what only they can tell.
formats::Metadata public_origin(const formats::Metadata& metadata);

// From the front matter of a model's card. Empty if there is none.
std::string licence_in(const fs::path& card);

}  // namespace swav::weights
