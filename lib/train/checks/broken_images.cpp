#include "train/checks/broken_images.h"

#include <algorithm>
#include <sstream>

#include <ATen/ops/zeros.h>

#include "base/log.h"
#include "base/text.h"

namespace swav::train {

BrokenImages::BrokenImages(const Job& job, const dist::World& world, State& state)
    : job_(job),
      world_(world),
      bits_(state.add({"data.broken", at::zeros({(job.images.size() + 7) / 8}, at::kByte)})),
      count_(state.add({"data.broken_count", at::zeros({}, at::kLong)})) {}

bool BrokenImages::contains(int64_t image) const {
  return bits_.const_data_ptr<uint8_t>()[image / 8] >> (image % 8) & 1;
}

bool BrokenImages::has_new(std::span<const dataset::Broken> broken) const {
  return !std::ranges::all_of(broken,
                              [&](const dataset::Broken& one) { return contains(one.image); });
}

void BrokenImages::add(std::span<const dataset::Broken> broken) {
  std::string own;
  for (const dataset::Broken& one : broken)
    own += fmt::format("{} {}{}", one.image, one.reason, '\0');
  for (const std::string& text : world_.gather_text(own)) {
    std::istringstream records(text);
    int64_t image = 0;
    for (std::string reason; records >> image && std::getline(records.ignore(), reason, '\0');) {
      if (contains(image)) continue;
      bits_.data_ptr<uint8_t>()[image / 8] |= 1 << (image % 8);
      count_.add_(1);
      log::warn("{} is broken, so other images stand in for it: {}", job_.images.name(image),
                reason);
    }
  }
}

bool BrokenImages::are_too_many() const {
  return count() > job_.settings.data.max_broken * job_.images.size();
}

void BrokenImages::reset_if_too_many() {
  if (!are_too_many()) return;
  bits_.zero_();
  count_.zero_();
}

void BrokenImages::refuse() const {
  job_.settings.config.refuse(
      "data.max_broken",
      fmt::format("is {}, but {} of {} are broken so far; `swav-train scan` lists them all. Repair "
                  "them or raise the limit, and run again",
                  job_.settings.data.max_broken, with_commas(count()),
                  count_of(job_.images.size(), "image")));
}

}  // namespace swav::train
