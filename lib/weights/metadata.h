#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/tensors.h"

// The metadata of checkpoints and weight files, which is a released format. A key is declared once,
// here or beside the one component that uses it, and that declaration also writes the reference.
// The config keys that weights record are options; see model::stored_config_keys().
namespace swav::weights {

using Lines = std::vector<std::string>;  // stored percent-encoded, one on each line
using Numbers = std::vector<double>;     // stored with spaces between them

// T is std::string, double, Lines or Numbers. Keys are constants at namespace scope.
template <typename T>
class Key {
 public:
  Key(std::string key_name, std::string description);

  // Nothing if it is absent, or not of its type.
  std::optional<T> in(const formats::Metadata& metadata) const;

  // Lines that would not fit a file's header are left out.
  void set(formats::Metadata& metadata, const T& value) const;

  const std::string name;
};

struct Declaration {
  std::string type;
  std::string description;
};

// By name.
const std::map<std::string, Declaration>& declared_keys();

namespace keys {

inline const Key<std::string> version("weights_version", "1, in a file that is no checkpoint");
inline const Key<std::string> format("format", "`pt`, which Hugging Face's loaders ask for");
inline const Key<double> image_size("image_size", "The side in pixels of the model's input");
inline const Key<double> resize("resize", "The short side that a center crop is cut from");
inline const Key<std::string> stretch("stretch", "Only read: without `view`, it means `whole`");
inline const Key<std::string> network("network", "The named network that stands for the model");
inline const Key<std::string> task("task", "`method.head`, unless the head is a classifier");
inline const Key<Lines> classes("classes", "The names of the head's classes or targets");
inline const Key<std::string> training_record(
    "training_record",
    "Hashes of the files that `fit` learned from, and keyed ones of their patients");
inline const Key<std::string> working_directory(
    "working_directory", "Where a checkpoint's relative paths start from; exports leave it out");

}  // namespace keys
}  // namespace swav::weights
