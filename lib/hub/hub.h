#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

// Models from the Hugging Face hub, kept in the cache that its Python client also uses.
namespace swav::hub {

bool is_name(std::string_view source);  // starts with "hf:"

struct Snapshot {
  fs::path folder;
  std::string name;  // hf:OWNER/NAME@COMMIT, which fetches again without a request
};

// `source` is hf:OWNER/NAME[@REVISION]. The folder has model.safetensors or else pytorch_model.bin,
// and config.json and preprocessor_config.json if the model does. A stop signal throws Interrupted.
Snapshot fetch(std::string_view source);

// The same model's README.md. Empty if it has none, or it is neither cached nor reachable.
fs::path fetch_card(std::string_view source);

}  // namespace swav::hub
