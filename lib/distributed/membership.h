#pragma once

#include <optional>
#include <string>
#include <vector>

namespace swav::dist {

// A process's claim to a rank.
struct Claim {
  int rank = 0;
  int size = 0;
  std::string token;          // random, so it is this process's alone
  std::string store_address;  // as this process reaches it
  std::string process;        // "process 4242 on node7"

  std::string line() const;
};

// The claims so far in one launch of a job.
class Membership {
 public:
  explicit Membership(const std::string& lines);

  const std::vector<Claim>& claims() const { return claims_; }
  bool has(const Claim& claim) const;

  // Why these processes can never form one job, if so.
  std::optional<std::string> conflict() const;

  std::vector<int> missing(int size) const;

 private:
  std::vector<Claim> claims_;
};

// "rank 3" or "ranks 1, 4-7", from an ascending list.
std::string name_ranks(const std::vector<int>& ranks);

}  // namespace swav::dist
