#pragma once

#include <string>
#include <string_view>

// Slurm's compressed notations. Both functions throw InputError for malformed text.
namespace swav::launch::slurm {

// "rack[02-03]_n[7,1],login" gives "rack02_n7".
std::string first_host(std::string_view hostlist);

// The entry for `node` in a list such as "2(x3),1", which stands for 2,2,2,1.
int tasks_on_node(std::string_view counts, int node);

}  // namespace swav::launch::slurm
