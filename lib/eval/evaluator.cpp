#include "eval/evaluator.h"

#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace swav::eval {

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
  return metrics;
}

}  // namespace swav::eval
