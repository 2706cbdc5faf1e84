#include <map>

#include "base/log.h"
#include "base/text.h"
#include "curate/analysis.h"
#include "eval/groups/overlap.h"
#include "outputs/gallery.h"
#include "outputs/html.h"

namespace swav::commands {
namespace {

constexpr size_t most_leaks_shown = 60;

struct Leak {
  int64_t match;
  double score;
};

// By image of `own`. One that is linked only through others of its own set scores 0, and a copy or
// a member of a declared group 1.
std::map<int64_t, Leak> find_leaks(const EmbeddedSet& own, const EmbeddedSet& against) {
  const std::vector sets = {against.images, own.images};
  const int64_t others = against.images.size();
  const eval::Groups groups =
      eval::find_groups(sets, against.features.followed_by(own.features), eval::Search::always);
  std::map<int64_t, Leak> leaks;
  for (int64_t image = 0; image < own.images.size(); ++image) {
    if (const int64_t certain = groups.certain[others + image]; certain < others) {
      leaks[image] = {certain, 1};
    } else if (const int64_t first = groups.firsts[others + image]; first < others) {
      leaks[image] = {first, 0};
    }
  }
  for (const eval::Match& match : groups.shots) {
    const auto [theirs, ours] = std::minmax(match.one, match.other);
    const auto leak = leaks.find(ours - others);
    if (theirs < others && leak != leaks.end() && match.score > leak->second.score)
      leak->second = {theirs, match.score};
  }
  return leaks;
}

}  // namespace

std::string list_leaks(const EmbeddedSet& own, const EmbeddedSet& against, Table& table) {
  const std::map<int64_t, Leak> leaks = find_leaks(own, against);
  std::string cards;
  for (size_t shown = 0; const auto& [image, leak] : leaks) {
    table.append(image, {path_of(against.images, leak.match), fmt::format("{:.3f}", leak.score)});
    if (++shown > most_leaks_shown) continue;
    cards += fmt::format(
        "<div class=\"card\"><h3>Score {:.2f}</h3><div class=\"tiles\"><figure>{}</figure>"
        "<figure>{}</figure></div></div>\n",
        leak.score, html::picture(own.images, image), html::picture(against.images, leak.match));
  }
  const std::string summary =
      fmt::format("{} of {} have a copy or another shot in {}", with_commas(std::ssize(leaks)),
                  count_of(own.images.size(), "image"), html::shown_path(against.images.source()));
  log::info("{}", summary);
  return html::heading("Leaks", summary + ". The first few are on the left, beside their match.") +
         html::block("groups", cards);
}

}  // namespace swav::commands
