#include "launch/slurm.h"

#include "tests/fuzz/target.h"

namespace swav::fuzz {

// A host list, or after a `#` a list of task counts.
void parse(std::string_view input) {
  if (input.starts_with('#')) {
    for (const int node : {0, 3}) launch::slurm::tasks_on_node(input.substr(1), node);
  } else {
    require(!launch::slurm::first_host(input).empty(), "a host has a name");
  }
}

std::vector<std::string> seeds() {
  return {"a,b,c", "lx[15,18,32-33]", "rack[02-03]_n[7,1]x,login", "#2(x3),1", "#8,8,8,4(x2)"};
}

}  // namespace swav::fuzz
