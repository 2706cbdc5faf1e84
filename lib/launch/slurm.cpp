#include "launch/slurm.h"

#include <sstream>

#include "base/error.h"

namespace swav::launch::slurm {

std::string first_host(std::string_view hostlist) {
  std::string host;
  for (size_t i = 0; i < hostlist.size() && hostlist[i] != ','; ++i) {
    if (hostlist[i] != '[') {
      host += hostlist[i];
      continue;
    }
    const size_t close = hostlist.find(']', i);
    const size_t end = hostlist.find_first_not_of("0123456789", i + 1);
    if (close == std::string_view::npos || end == i + 1) {
      throw InputError("Slurm's host list '{}' is malformed; set MASTER_ADDR", hostlist);
    }
    host += hostlist.substr(i + 1, end - i - 1);
    i = close;
  }
  if (host.empty()) throw InputError("Slurm's host list names no host; set MASTER_ADDR");
  return host;
}

int tasks_on_node(std::string_view counts, int node) {
  std::istringstream list{std::string(counts)};
  int to_skip = node;
  for (std::string entry; std::getline(list, entry, ',');) {
    std::istringstream fields(entry);
    int tasks = 0;
    int repeats = 1;
    fields >> tasks;
    if (!fields.eof()) fields.ignore(2) >> repeats;  // "(x"
    if (!fields || tasks < 1 || repeats < 1) break;
    if (to_skip < repeats) return tasks;
    to_skip -= repeats;
  }
  throw InputError("Slurm's task counts '{}' have no entry for node {}", counts, node);
}

}  // namespace swav::launch::slurm
