#include "outputs/gallery.h"

#include <algorithm>
#include <cctype>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"
#include "image/drawing.h"
#include "launch/signals.h"
#include "outputs/html.h"
#include "outputs/pictures.h"

namespace swav::html {
namespace {

constexpr size_t line_length = 8;  // pictures, as in the page's style
constexpr int64_t queries = 8;

std::string element(std::string_view jpeg, std::string_view name,
                    std::string_view attributes = "") {
  return fmt::format(R"(<img src="{0}" alt="{1}" title="{1}"{2}>)", data_url("image/jpeg", jpeg),
                     escape(name), attributes);
}

// Every byte that could mean something in a URL is percent-encoded, so a name stays a name.
std::string linked(const std::string& content, std::string_view file) {
  if (file.empty()) return content;
  std::string url;
  for (const uint8_t byte : file) {
    const bool is_plain = byte < 128 && (std::isalnum(byte) != 0 || byte == '/' || byte == '.');
    url += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return fmt::format(R"(<a href="{}">{}</a>)", url, content);
}

}  // namespace

std::string picture(const dataset::ImageSet& images, int64_t image, int side,
                    std::string_view attributes) {
  launch::throw_if_stopped();
  try {
    return element(image::encode(commands::thumbnail(images, image, side), ".jpg"),
                   shown_path(images.name(image)), attributes);
  } catch (const image::BrokenImage&) {
    return {};
  }
}

std::string strip(std::string_view title, std::string_view kind, std::span<const int64_t> shown,
                  const dataset::ImageSet& images) {
  std::string pictures;
  for (const int64_t image : shown) pictures += picture(images, image);
  return card(title, fmt::format(R"(<div class="strip {}">{}</div>)", kind, pictures));
}

std::string legend(std::span<const std::string> classes) {
  std::string entries;
  for (int number = 0; const std::string& name : classes) {
    const std::string label = image::label_of(name, number);
    entries += fmt::format("<span><i style=\"background:#{:02x}\"></i>{}{}</span> ",
                           fmt::join(image::overlay_colour(label, number++), ""), escape(name),
                           name.starts_with(label) ? "" : fmt::format(" ({})", label));
  }
  return fmt::format("<p class=\"legend\">{}</p>\n", entries);
}

std::string heat_legend(const std::array<std::string, 3>& marks) {
  std::string stops;
  for (int level = 0; level <= UINT8_MAX; level += 17)
    stops += fmt::format(",#{:02x}", fmt::join(image::heat_colour(level), ""));
  return fmt::format(R"(<p class="scale" style="--colours:linear-gradient(90deg{});">)"
                     "<span>{}</span><span>{}</span><span>{}</span></p>\n",
                     stops, escape(marks[0]), escape(marks[1]), escape(marks[2]));
}

std::string tiles(std::span<const Tile> shown, const dataset::ImageSet& images, int side) {
  std::string figures;
  for (const Tile& tile : shown) {
    const std::string name = shown_path(images.name(tile.image));
    std::string pictures = tile.overlay.empty()
                               ? picture(images, tile.image, side)
                               : linked(element(tile.overlay, name), tile.overlay_file);
    if (!tile.truth.empty())
      pictures += linked(element(tile.truth, "Ground truth of " + name), tile.truth_file);
    figures += fmt::format("<figure>{}<figcaption>{}</figcaption></figure>\n", pictures,
                           escape(tile.caption));
  }
  const bool are_overlays = !shown.empty() && !shown.front().overlay.empty();
  return fmt::format("<div class=\"tiles{}\" style=\"--side:{}px\">\n{}</div>\n",
                     are_overlays ? " overlays" : "", side, figures);
}

std::string gallery(std::span<const Group> groups, const dataset::ImageSet& images,
                    size_t most_groups, size_t typical) {
  std::vector<double> sizes;
  for (const Group& group : groups) sizes.push_back(group.images.size());
  std::string cards;
  for (const Group& group : groups.first(std::min(most_groups, groups.size()))) {
    cards += strip(fmt::format("Cluster {} <small>{}</small>", group.cluster,
                               count_of(std::ssize(group.images), "image")),
                   "typical", std::span(group.images).first(std::min(typical, group.images.size())),
                   images);
  }
  std::string body = card("Cluster sizes", bar_chart(sizes)) + block("strips", cards);
  if (groups.size() > most_groups)
    body += note(fmt::format("These are the {} largest of {}.", most_groups,
                             count_of(std::ssize(groups), "cluster")));
  return body;
}

std::string neighbours(const at::Tensor& points, std::span<const int64_t> shown,
                       const dataset::ImageSet& images) {
  const int64_t count = std::ssize(shown);
  const int64_t asked = std::min(queries, count);
  std::string cards;
  for (int64_t query = 0; query < asked; ++query) {
    const int64_t row = (2 * query + 1) * count / (2 * asked);
    const at::Tensor similarities = points.mv(points[row]);
    similarities[row].fill_(2);  // It comes first even among copies of itself.
    const at::Tensor rows = std::get<1>(similarities.topk(std::min<int64_t>(line_length, count)));
    std::vector<int64_t> nearest;
    for (const int64_t near : std::span(rows.const_data_ptr<int64_t>(), rows.size(0)))
      nearest.push_back(shown[near]);
    cards += strip(escape(shown_path(images.name(shown[row]))), "query", nearest, images);
  }
  return block("strips", cards);
}

std::string gallery_page(std::span<const Group> groups, const dataset::ImageSet& images) {
  constexpr size_t most_groups = 300;
  const size_t lines = std::clamp<size_t>(60 / groups.size(), 1, 3);
  return page(
      fmt::format("{} in {}", shown_path(images.source()), count_of(std::ssize(groups), "cluster")),
      note("Each shows its most typical images. Point at one for its name. " +
           images.reading().false_colour_note()) +
          gallery(groups, images, most_groups, lines * line_length));
}

}  // namespace swav::html
