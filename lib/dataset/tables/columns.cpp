#include "dataset/tables/columns.h"

#include <algorithm>

#include "base/url.h"
#include "dataset/tables/table.h"

namespace swav::dataset {
namespace {

void copy_table(const Listing& listing, Columns& out) {
  std::vector<size_t> columns;
  int64_t row = 0;
  for (Table table(listing.table); table.next(); ++row) {
    if (std::ranges::binary_search(listing.skipped_rows, row)) continue;
    if (out.rows.empty()) {
      columns = table.header().empty() ? table.value_columns() : table.titled_columns();
      std::erase(columns, table.group_column());
      for (const size_t column : columns)
        out.titles.push_back(table.header().empty() ? "label" : table.header()[0][column]);
    }
    out.rows.emplace_back();
    for (const size_t column : columns) out.rows.back().emplace_back(table.field(column));
  }
}

}  // namespace

Columns::Columns(const ImageSet& images) {
  const Listing& listing = images.listing();
  if (!listing.table.empty()) copy_table(listing, *this);
  // Beside signed URLs of images there may be those of other files.
  for (size_t row = 0; row < rows.size() && images.prefetch_distance() > 0; ++row) {
    for (std::string& cell : rows[row]) cell = without_secrets(cell);
  }
  if (!rows.empty() && !listing.origins.empty()) {
    const auto listed = std::exchange(rows, {});
    for (const Origin& origin : listing.origins) rows.push_back(listed.at(origin.listed));
  }
  rows.resize(listing.names.size());
  if (!titles.empty() || images.classes().empty()) return;
  titles = {"label"};
  for (int64_t image = 0; image < images.size(); ++image)
    rows[images.entry(image)] = {images.classes()[images.label(image)]};
}

}  // namespace swav::dataset
