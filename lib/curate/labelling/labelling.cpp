// The images and the data of the labelling page. page.html is its layout, and page.js its
// behaviour.

#include "curate/labelling/labelling.h"

#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "base/counter.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/tables/csv.h"
#include "dataset/tables/labels.h"
#include "eval/shortlists.h"
#include "outputs/gallery.h"
#include "outputs/html.h"

namespace swav::commands {
namespace {

constexpr std::string_view layout =
#include "page.html.inc"
    ;
constexpr std::string_view script =
#include "page.js.inc"
    ;

constexpr size_t most_to_label = 2000;
constexpr size_t most_to_check = 100;
constexpr double most_pixels = 4e8;  // about 100 MB of page
constexpr int largest_side = 2048;
constexpr int64_t most_similar = 96;

std::string encoded_field(std::string_view text) {
  return percent_encode(dataset::csv_field(text));
}

class Page {
 public:
  Page(const LabellingRound& round, size_t images)
      : round_(round),
        side_(std::min(largest_side, static_cast<int>(std::sqrt(most_pixels / images)))),
        counter_("drawing", static_cast<int64_t>(images)) {}

  void add_selected(std::span<const Question> questions) {
    std::vector<int64_t> images;
    for (const Question& question : questions) images.push_back(question.image);
    const at::Tensor similar = eval::NeighbourSearch{.count = most_similar}(
                                   eval::directions(round_.set.features.subset(images)))
                                   .rows;
    for (int64_t i = 0; const Question& question : questions) {
      const at::Tensor own = similar[i++];
      add(round_.set.images, question, round_.set.images.group(question.image))["similar"] =
          std::span(own.const_data_ptr<int64_t>(), own.numel());
    }
  }

  // The doubtful ones become questions, and the rest the start of the table.
  void add_earlier(const LabelledSet& earlier, std::span<const Question> doubtful) {
    std::set<int64_t> asked;
    for (const Question& question : doubtful) {
      asked.insert(question.image);
      add(earlier.images, question, earlier.labels.group(question.image))["label"] =
          round_.classes[earlier.labels.label(question.image)];
    }
    for (int64_t image = 0; image < earlier.images.size(); ++image) {
      const int64_t label = earlier.labels.label(image);
      first_rows_[label] = std::min(first_rows_[label], image);
      if (asked.contains(image)) continue;
      ++counts_[label];
      rows_ += before_label(earlier.images, image) + encoded_field(round_.classes[label]) +
               after_label(earlier.labels.group(image)) + '\n';
    }
    const dataset::ImageSet& images = round_.set.images;
    for (const int64_t image : round_.skipped) {
      rows_ += fmt::format("{}{}{}\n", before_label(images, image), dataset::undecided_label,
                           after_label(images.group(image)));
    }
  }

  std::string body(const fs::path& folder) const {
    // The classes keep the number keys that they had when they were first typed.
    std::vector<int64_t> order = eval::numbers_below(std::ssize(round_.classes));
    std::ranges::stable_sort(order, {}, [&](int64_t label) { return first_rows_[label]; });
    Json classes = Json::array();
    for (const int64_t label : order) {
      const std::string& name = round_.classes[label];
      classes.push_back(
          {{"name", name}, {"field", encoded_field(name)}, {"count", counts_[label]}});
    }
    // Another selection from the same images and earlier labels goes on with the same work.
    const std::string identity =
        fmt::format("{} {} {}", fs::weakly_canonical(fs::absolute(folder)).native(),
                    fs::weakly_canonical(fs::absolute(round_.set.images.source())).native(),
                    round_.earlier ? round_.earlier->labels.fingerprint() : 0);
    const Json given = {
        {"key", fmt::format("swav-train {:016x}", hash(identity))},
        {"images", items_},
        {"classes", classes},
        {"table", (round_.has_groups() ? "path,label,group\n" : "path,label\n") + rows_},
        {"missing", dataset::missing_labels},
        {"undecided", dataset::undecided_label},
        {"longest", dataset::max_label_bytes}};
    return fmt::format("{}<div id=\"images\" hidden data-given=\"{}\">\n{}</div>\n", layout,
                       html::escape(json_text(given)), pictures_);
  }

 private:
  static std::string before_label(const dataset::ImageSet& set, int64_t image) {
    return encoded_field(path_of(set, image)) + ',';
  }

  std::string after_label(std::string_view group) const {
    return round_.has_groups() ? ',' + encoded_field(group) : "";
  }

  Json& add(const dataset::ImageSet& set, const Question& question, std::string_view group) {
    const std::string picture = html::picture(set, question.image, side_, " loading=\"lazy\"");
    pictures_ += picture.empty() ? "<img alt=\"This image is no longer readable\">" : picture;
    counter_.show(std::ssize(items_));
    return items_.emplace_back(
        Json{{"before", before_label(set, question.image)},
             {"after", after_label(group)},
             {"label", nullptr},
             {"suggestion", question.suggestion ? Json(*question.suggestion) : Json()},
             {"similar", Json::array()}});
  }

  const LabellingRound& round_;
  int side_;
  Counter counter_;
  std::vector<Json> items_;
  std::string pictures_;
  std::string rows_;
  std::vector<int64_t> counts_ = std::vector<int64_t>(round_.classes.size());
  std::vector<int64_t> first_rows_ = std::vector<int64_t>(round_.classes.size(), INT64_MAX);
};

}  // namespace

std::string labelling_page(const LabellingRound& round, const fs::path& folder) {
  const auto first = [](const std::vector<Question>& all, size_t most, std::string_view kind) {
    if (all.size() > most)
      log::warn("label.html has room for the first {} of the {} {}", with_commas(most),
                with_commas(std::ssize(all)), kind);
    return std::span(all).first(std::min(all.size(), most));
  };
  const auto selected = first(round.selected, most_to_label, "selected images");
  const auto doubtful = first(round.doubtful, most_to_check, "doubtful labels");
  Page page(round, selected.size() + doubtful.size());
  if (!selected.empty()) page.add_selected(selected);
  if (round.earlier) page.add_earlier(*round.earlier, doubtful);
  return html::page("Labelling " + html::shown_path(round.set.images.source()), page.body(folder),
                    script);
}

}  // namespace swav::commands
