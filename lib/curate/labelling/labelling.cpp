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
  Page(const Labelling& labelling, size_t images)
      : labelling_(labelling),
        side_(std::min(largest_side, static_cast<int>(std::sqrt(most_pixels / images)))),
        counter_("drawing", static_cast<int64_t>(images)) {
    const std::optional<LabelledSet>& earlier = labelling.earlier;
    has_groups_ = earlier && !earlier->labels.listing().groups.numbers().empty();
  }

  void add_selected(std::span<const Question> questions) {
    std::vector<int64_t> images;
    for (const Question& question : questions) images.push_back(question.image);
    const at::Tensor similar = eval::NeighbourSearch{.count = most_similar}(
                                   eval::directions(labelling_.set.features.subset(images)))
                                   .rows;
    for (int64_t i = 0; const Question& question : questions) {
      const at::Tensor own = similar[i++];
      add(labelling_.set.images, question, "")["similar"] =
          std::span(own.const_data_ptr<int64_t>(), own.numel());
    }
  }

  // The doubtful ones become questions, and the rest the start of the table.
  void add_earlier(const LabelledSet& earlier, std::span<const Question> doubtful) {
    std::set<int64_t> asked;
    for (const Question& question : doubtful) {
      asked.insert(question.image);
      add(earlier.images, question, earlier.labels.group(question.image))["label"] =
          labelling_.classes[earlier.labels.label(question.image)];
    }
    for (int64_t image = 0; image < earlier.images.size(); ++image) {
      if (asked.contains(image)) continue;
      const int64_t label = earlier.labels.label(image);
      ++counts_[label];
      rows_ += before_label(earlier.images, image) + encoded_field(labelling_.classes[label]) +
               after_label(earlier.labels.group(image)) + '\n';
    }
  }

  std::string body(const fs::path& folder) const {
    std::vector<std::string> fields = labelling_.classes;
    for (std::string& name : fields) name = encoded_field(name);
    Json given = {{"images", items_},
                  {"classes", labelling_.classes},
                  {"fields", fields},
                  {"counts", counts_},
                  {"table", (has_groups_ ? "path,label,group\n" : "path,label\n") + rows_},
                  {"missing", dataset::missing_labels},
                  {"longest", dataset::max_label_bytes}};
    std::string identity = fs::weakly_canonical(fs::absolute(folder));
    for (const Json& item : items_) identity += item["before"];
    given["key"] = fmt::format("swav-train {:016x}", hash(identity));
    return fmt::format("{}<div id=\"images\" hidden data-given=\"{}\">\n{}</div>\n", layout,
                       html::escape(json_text(given)), pictures_);
  }

 private:
  static std::string before_label(const dataset::ImageSet& set, int64_t image) {
    return encoded_field(path_of(set, image)) + ',';
  }

  std::string after_label(std::string_view group) const {
    return has_groups_ ? ',' + encoded_field(group) : "";
  }

  Json& add(const dataset::ImageSet& set, const Question& question, std::string_view group) {
    const std::string picture = html::picture(set, question.image, side_, " loading=\"lazy\"");
    pictures_ += picture.empty() ? "<img alt=\"This image is no longer readable\">" : picture;
    counter_.show(std::ssize(items_));
    return items_.emplace_back(Json{{"before", before_label(set, question.image)},
                                    {"after", after_label(group)},
                                    {"label", nullptr},
                                    {"suggestion", question.suggestion},
                                    {"similar", Json::array()}});
  }

  const Labelling& labelling_;
  int side_;
  Counter counter_;
  bool has_groups_ = false;
  std::vector<Json> items_;
  std::string pictures_;
  std::string rows_;
  std::vector<int64_t> counts_ = std::vector<int64_t>(labelling_.classes.size());
};

}  // namespace

std::string labelling_page(const Labelling& labelling, const fs::path& folder) {
  const auto first = [](const std::vector<Question>& all, size_t most, std::string_view kind) {
    if (all.size() > most)
      log::warn("label.html has room for the first {} of the {} {}", with_commas(most),
                with_commas(std::ssize(all)), kind);
    return std::span(all).first(std::min(all.size(), most));
  };
  const auto selected = first(labelling.selected, most_to_label, "selected images");
  const auto doubtful = first(labelling.doubtful, most_to_check, "doubtful labels");
  Page page(labelling, selected.size() + doubtful.size());
  page.add_selected(selected);
  if (labelling.earlier) page.add_earlier(*labelling.earlier, doubtful);
  return html::page("Labelling " + html::shown_path(labelling.set.images.source()),
                    page.body(folder), script);
}

}  // namespace swav::commands
