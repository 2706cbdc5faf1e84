#include <algorithm>

#include "hub/name.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {

void parse(std::string_view input) {
  const hub::Name name = hub::parse_name(input);
  const fs::path path = fs::path(name.owner) / name.model / name.revision;
  require(path.is_relative() && std::ranges::count(path, "..") == 0, "a name stays in the cache");
  require(path.string().find_first_of("?#%@ \n") == std::string::npos, "a name fits in a URL");
}

std::vector<std::string> seeds() {
  return {"hf:timm/resnet18.a1_in1k", "hf:a/b@refs/pr/1", "hf:a/b@v1.0",
          "hf:a/b@491b427b45c94c7fb0e78b5474cc919aff584bbf"};
}

}  // namespace swav::fuzz
