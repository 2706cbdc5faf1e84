#include "predict/threshold_slider.h"

#include <cmath>

#include "base/text.h"
#include "outputs/html.h"

namespace swav::commands {

const std::string_view ThresholdSlider::script = R"(
const slider = document.querySelector("input[type=range]"), result = slider.nextElementSibling;
slider.oninput = () => result.value = slider.dataset.results.split("|")[slider.value];
)";

void ThresholdSlider::add(const eval::Findings& findings) {
  const auto count = [&](const std::vector<double>& scores, Counts& counts) {
    for (const double score : scores) {
      for (int step = 0; step <= steps && score > threshold(step); ++step) ++counts.at(step);
    }
  };
  count(findings.right, right_);
  count(findings.wrong, wrong_);
  true_count_ += findings.true_count;
}

std::string ThresholdSlider::sentence(int step) const {
  const std::string start = fmt::format("At {:.3f}, ", threshold(step));
  if (!has_truth_) return start + "it reports " + count_of(right_.at(step), scale_.noun) + '.';
  return start + fmt::format("it misses {} of {}, and raises {}.",
                             with_commas(true_count_ - right_.at(step)),
                             count_of(true_count_, scale_.noun),
                             count_of(wrong_.at(step), "false alarm"));
}

std::string ThresholdSlider::html() const {
  std::string results;
  for (int step = 0; step <= steps; ++step) results += sentence(step) + '|';
  const auto own = static_cast<int>(std::lround(scale_.threshold / scale_.most * steps));
  return html::card(
      fmt::format("Threshold <small>The pictures and predictions.csv use {:g}.</small>",
                  scale_.threshold),
      fmt::format(R"(<input type="range" aria-label="Threshold" autocomplete="off" max="{}" )"
                  R"(value="{}" data-results="{}"><output>{}</output>)",
                  steps, own, html::escape(results), html::escape(sentence(own))));
}

}  // namespace swav::commands
