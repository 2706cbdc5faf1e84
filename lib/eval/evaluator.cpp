#include "eval/evaluator.h"

#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/listing.h"

namespace swav::eval {

std::string metric_of_class(std::string_view metric, std::string_view name) {
  return fmt::format("{}/{}", metric, is_utf8(name) ? std::string(name) : percent_encode(name));
}

void Evaluator::keep_unseen(std::span<const int64_t> unseen) {
  std::vector<int64_t> kept;
  dataset::NameSample names;
  for (int64_t image = 0; image < images_.size(); ++image) {
    if (!may_leak(image) || std::ranges::binary_search(unseen, image)) {
      kept.push_back(image);
    } else {
      names.add(images_.name(image));
    }
  }
  const int64_t seen = names.count();
  overlap_ = {{"overlap_images", seen}};
  if (seen == 0) return;
  const std::string source = images_.source().string();
  if (std::ranges::none_of(kept, [&](int64_t image) { return may_leak(image); })) {
    overlap_.emplace_back("all_seen", 1);
    log::warn(
        "the images of {} are the training images, or share a group with them, so the scores say "
        "nothing about new ones",
        source);
    return;
  }
  images_ = images_.subset(kept);
  log::warn(
      "the scores leave out {} of {} that training has too, as a copy, as another shot or by their "
      "group: {}",
      count_of(seen, "image"), source, names.text());
}

const Confusion& Evaluator::note_outcomes(std::span<const Outcome> own, const dist::World& world) {
  std::vector<Outcome> all;
  for (const std::string& bytes :
       world.gather_text({reinterpret_cast<const char*>(own.data()), own.size_bytes()})) {
    const size_t before = all.size();
    all.resize(before + bytes.size() / sizeof(Outcome));
    std::ranges::copy(bytes, reinterpret_cast<char*>(all.data() + before));
  }
  std::ranges::sort(all, {}, &Outcome::image);
  return confusion_.emplace(images_.classes(), all);
}

Metrics Evaluator::run(Extractor extractor) {
  const at::Tensor count = at::zeros({1}, at::kLong);
  extractor.left_out = count.data_ptr<int64_t>();
  extractor.names_broken = !first_left_out_;
  Metrics metrics = score(extractor);
  extractor.world.host().sum(count);
  if (!first_left_out_) first_left_out_ = *extractor.left_out;

  // A score on much less than before must not decide which checkpoint is the best.
  const int64_t lost = *extractor.left_out - *first_left_out_;
  const std::string news = fmt::format("{} for the scores on {} vanished since the first scoring",
                                       count_of(lost, "image"), images().source().string());
  if (lost > std::max<int64_t>(images().size() / 100, 1))
    throw Outage("{}; check their file system", news);
  if (lost > 0) log::warn("{}", news);
  std::ranges::copy(overlap_, std::back_inserter(metrics));
  return metrics;
}

}  // namespace swav::eval
