#include "distributed/membership.h"

#include <algorithm>
#include <map>
#include <sstream>

#include <fmt/ranges.h>

namespace swav::dist {

std::string Claim::line() const {
  return fmt::format("{} {} {} {} {}\n", rank, size, token, store_address, process);
}

Membership::Membership(const std::string& lines) {
  std::istringstream fields(lines);
  Claim claim;
  while (fields >> claim.rank >> claim.size >> claim.token >> claim.store_address &&
         std::getline(fields >> std::ws, claim.process)) {
    if (!has(claim)) claims_.push_back(claim);
  }
}

bool Membership::has(const Claim& claim) const {
  return std::ranges::find(claims_, claim.token, &Claim::token) != claims_.end();
}

std::optional<std::string> Membership::conflict() const {
  std::map<int, const Claim*> holders;
  for (const Claim& claim : claims_) {
    const Claim& first = claims_.front();
    if (claim.size != first.size) {
      return fmt::format(
          "rank {} ({}) expects {} ranks, but rank {} ({}) expects {}. Give every node the same "
          "--nnodes and --nproc",
          claim.rank, claim.process, claim.size, first.rank, first.process, first.size);
    }
    if (const auto [holder, is_new] = holders.emplace(claim.rank, &claim); !is_new) {
      return fmt::format(
          "rank {} is claimed twice, by {} and by {}. Give every node its own --node-rank, and "
          "every job its own port",
          claim.rank, holder->second->process, claim.process);
    }
  }
  return std::nullopt;
}

std::vector<int> Membership::missing(int size) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < size; ++rank) {
    if (std::ranges::find(claims_, rank, &Claim::rank) == claims_.end()) ranks.push_back(rank);
  }
  return ranks;
}

std::string name_ranks(const std::vector<int>& ranks) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? fmt::format("{}", ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

}  // namespace swav::dist
