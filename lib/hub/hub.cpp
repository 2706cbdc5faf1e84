#include "hub/hub.h"

#include "base/error.h"

namespace swav::hub {

bool is_name(std::string_view source) { return source.starts_with("hf:"); }

Snapshot fetch(std::string_view source) {
  throw InputError("cannot fetch {}; download it, and give its path", source);
}

}  // namespace swav::hub
