#include "embed/cluster.h"

#include <algorithm>
#include <map>

#include <ATen/ops/bincount.h>

#include "base/error.h"
#include "base/text.h"
#include "eval/kmeans.h"

namespace swav::commands {
namespace {

constexpr int rounds = 20;
constexpr double most_starts = 10;
constexpr double products_for_all_starts = 1e11;  // some seconds of a CPU
constexpr size_t longest_link_name = 200;         // bytes, with room for a number before it

// In tiles, so that no copy of the points is made.
at::Tensor scores_of(const at::Tensor& points, const eval::Clustering& clustering) {
  constexpr int64_t tile = 8192;
  at::Tensor scores = points.new_empty({points.size(0)});
  for (int64_t first = 0; first < points.size(0); first += tile) {
    const auto part = [&](const at::Tensor& all) { return all.slice(0, first, first + tile); };
    const at::Tensor centres = clustering.centroids.index_select(0, part(clustering.assignments));
    part(scores).copy_(centres.mul(part(points)).sum(1));
  }
  return scores;
}

size_t digits(int64_t largest) { return std::to_string(largest).size(); }

}  // namespace

void Assignment::write(Table& table, std::span<const int64_t> images) const {
  for (size_t row = 0; row < images.size(); ++row) {
    table.append(images[row], {std::to_string(clusters.const_data_ptr<int64_t>()[row]),
                               fmt::format("{:.6f}", scores.const_data_ptr<float>()[row])});
  }
}

Assignment assign(const eval::Extractor& extractor, const at::Tensor& features) {
  nn::Pass pass(nn::Mode::evaluate, extractor.hardware.type);
  const auto [scores, clusters] =
      extractor.model.head->scores(features.to(extractor.hardware.device), pass).tensor().max(1);
  return {clusters.cpu(), scores.cpu()};
}

at::Tensor directions(const at::Tensor& features) {
  at::Tensor points = nn::unit_length(features);
  points.sub_(points.mean(0));
  return points.div_(points.norm(2, {1}, /*keepdim=*/true).clamp_min(1e-6));
}

Assignment cluster(const at::Tensor& points, int64_t clusters, uint64_t seed) {
  if (clusters > points.size(0)) {
    throw InputError("cannot make {} groups of {}; lower -k", clusters,
                     count_of(points.size(0), "readable image"));
  }
  const dist::World alone;
  const eval::KMeans kmeans{.clusters = clusters, .rounds = rounds};
  const auto starts = static_cast<uint64_t>(
      std::clamp(products_for_all_starts / rounds / clusters / points.numel(), 1.0, most_starts));
  Assignment best;
  for (uint64_t start = 0; start < starts; ++start) {
    const eval::Clustering result =
        kmeans(points, points.size(0), Random(seed, Purpose::clustering, {start}), alone);
    const at::Tensor scores = scores_of(points, result).cpu();
    if (start == 0 || scores.sum().gt(best.scores.sum()).item<bool>())
      best = {result.assignments.cpu(), scores};
  }
  const at::Tensor by_size =
      at::bincount(best.clusters, {}, clusters).argsort(/*stable=*/true, 0, /*descending=*/true);
  return {by_size.argsort().take(best.clusters), best.scores};
}

std::vector<Group> list_groups(const Assignment& assignment, std::span<const int64_t> images) {
  const at::Tensor order = assignment.scores.argsort(/*stable=*/true, 0, /*descending=*/true);
  std::map<int64_t, std::vector<int64_t>> members;
  for (const int64_t row : std::span(order.const_data_ptr<int64_t>(), images.size()))
    members[assignment.clusters.const_data_ptr<int64_t>()[row]].push_back(images[row]);
  std::vector<Group> groups;
  groups.reserve(members.size());
  for (auto& [number, own] : members) groups.push_back({number, std::move(own)});
  std::ranges::stable_sort(groups, std::greater(), [](const Group& g) { return g.images.size(); });
  return groups;
}

void check_linkable(const dataset::ImageSet& images, const fs::path& folder) {
  if (images.file(0).empty())
    throw InputError("images in shards have no files to link to; leave out --links");
  if (images.reading().tile > 0)
    throw InputError("tiles have no files to link to; leave out --links, or add --tile 0");
  const fs::path way = fs::weakly_canonical(fs::absolute(folder))
                           .lexically_relative(fs::weakly_canonical(fs::absolute(images.source())));
  if (*way.begin() != "..") {
    throw InputError("links inside {} would be taken for more images; choose an output outside it",
                     images.source().string());
  }
}

std::vector<std::string> existing_links(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& group : fs::directory_iterator(folder / "groups", absent)) {
    if (group.is_symlink() || !group.is_directory()) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(group)) {
      if (entry.is_symlink()) names.push_back(entry.path().lexically_relative(folder));
    }
  }
  return names;
}

void write_links(std::span<const Group> groups, const dataset::ImageSet& images,
                 const fs::path& folder, Outputs& outputs) {
  const std::vector<std::string> earlier = existing_links(folder);
  std::vector<std::string> names;
  std::vector<fs::path> files;
  for (const Group& group : groups) {
    for (size_t place = 0; place < group.images.size(); ++place) {
      const fs::path file = fs::absolute(images.file(group.images[place]));
      std::string name = file.filename();
      if (name.size() > longest_link_name) name = "image" + file.extension().string().substr(0, 8);
      names.push_back(fmt::format("groups/{:0{}}/{:0{}}-{}", group.cluster,
                                  digits(std::ssize(groups) - 1), place,
                                  digits(std::ssize(group.images) - 1), name));
      files.push_back(file);
    }
  }
  outputs.claim(earlier);
  outputs.claim(names);
  std::error_code error;
  for (const std::string& name : earlier) {
    fs::remove(folder / name);
    fs::remove((folder / name).parent_path(), error);  // if that leaves it empty
  }
  for (size_t i = 0; i < names.size(); ++i) {
    make_folder((folder / names[i]).parent_path());
    fs::create_symlink(files[i], folder / names[i], error);
    if (error) throw_write_error(folder / names[i], error.value());
  }
}

}  // namespace swav::commands
