#include <algorithm>

#include "base/text.h"
#include "outputs/gallery.h"
#include "outputs/html.h"
#include "report/figures.h"

namespace swav::report {
namespace {

constexpr size_t mistakes_shown = 6;
constexpr size_t examples_of_a_mistake = 8;

std::string percent_cell(std::optional<double> score) {
  return score ? fmt::format("<td>{:.0f}%", *score) : "<td>";
}

// A cell is shaded by its share of the row, so that a rare class shows as plainly as a common one.
std::string draw_matrix(const eval::Confusion& confusion) {
  const std::vector<eval::Confusion::Class>& classes = confusion.classes();
  std::string table = "<tr><th>";
  for (const auto& own : classes)
    table += fmt::format("<th><span>{}</span>", html::escape(own.name));
  table += "<th><span>Recall</span>\n";
  for (int64_t truth = 0; const auto& own : classes) {
    table += "<tr><th>" + html::escape(own.name);
    for (int64_t guess = 0; guess < std::ssize(classes); ++guess) {
      const int64_t count = confusion.count(truth, guess);
      table += count == 0 ? "<td>"
                          : fmt::format("<td style=\"background:rgba({},{:.2f})\">{}",
                                        guess == truth ? "28,138,75" : "201,52,52",
                                        0.08 + 0.6 * count / own.images, count);
    }
    table += percent_cell(own.recall()) + '\n';
    ++truth;
  }
  table += "<tr><th>Precision";
  for (const auto& own : classes) table += percent_cell(own.precision());
  return fmt::format("<div class=\"card confusion\"><table>\n{}</table></div>\n", table);
}

struct Mistake {
  std::string title;
  std::span<const int64_t> images;
};

std::string show_examples(const eval::Confusion& confusion, const dataset::ImageSet& images) {
  std::vector<Mistake> mistakes;
  for (const auto& own : confusion.classes()) {
    for (const auto& [guess, members] : own.mistaken_for) {
      mistakes.push_back(
          {fmt::format("{} taken for {} <small>{} of {}</small>", html::escape(own.name),
                       html::escape(confusion.classes()[guess].name), members.size(),
                       count_of(own.images, "image")),
           members});
    }
  }
  std::ranges::stable_sort(mistakes, std::greater(),
                           [](const Mistake& one) { return one.images.size(); });
  mistakes.resize(std::min(mistakes.size(), mistakes_shown));
  std::string cards;
  for (const auto& [title, members] : mistakes)
    cards += html::strip(title, "", members.first(std::min(members.size(), examples_of_a_mistake)),
                         images);
  return html::block("strips", cards);
}

}  // namespace

std::string show_mistakes(const eval::Confusion& confusion, const dataset::ImageSet& images) {
  return html::heading(
             "Confusion matrix",
             fmt::format(
                 "Rows are the true classes and columns the predicted ones, for {} of {}. Top-1 "
                 "accuracy is {:.1f}% and balanced accuracy {:.1f}%; always naming the commonest "
                 "class scores {:.1f}% top-1.",
                 count_of(confusion.images(), "image"), html::shown_path(images.source()),
                 confusion.top1(), confusion.balanced_accuracy(), confusion.majority_top1())) +
         draw_matrix(confusion) + show_examples(confusion, images);
}

}  // namespace swav::report
