#include "embed/cluster.h"

#include <algorithm>
#include <map>

#include <ATen/ops/bincount.h>
#include <ATen/ops/empty.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
#include "embed/embed.h"
#include "embed/feature_cache.h"
#include "eval/kmeans.h"
#include "outputs/outputs.h"

namespace swav::commands {
namespace {

constexpr int rounds = 20;
constexpr int64_t least_for_a_centre = 8;  // points in the sample
constexpr double most_starts = 10;
constexpr double products_for_all_starts = 1e11;  // some seconds of a CPU
constexpr size_t longest_link_name = 200;         // bytes, with room for a number before it

Assignment nearest_centres(const eval::Points& points, const at::Tensor& centres) {
  const Assignment all{at::empty({points.size()}, at::kLong), at::empty({points.size()})};
  points.for_each_tile([&](int64_t first, const at::Tensor& tile) {
    for (const at::Tensor& part : tile.split(std::max<int64_t>((1 << 22) / centres.size(0), 1))) {
      const auto [scores, clusters] = part.to(centres.device()).mm(centres.t()).max(1);
      all.scores.narrow(0, first, part.size(0)).copy_(scores);
      all.clusters.narrow(0, std::exchange(first, first + part.size(0)), part.size(0))
          .copy_(clusters);
    }
  });
  return all;
}

void require_images(int64_t clusters, int64_t images, std::string_view noun) {
  if (clusters > images)
    throw InputError("cannot make {} groups of {}; lower -k", clusters, count_of(images, noun));
}

size_t digits(int64_t largest) { return std::to_string(largest).size(); }

void check_linkable(const dataset::ImageSet& images, const fs::path& folder) {
  if (images.file(0).empty())
    throw InputError("images in shards have no files to link to; leave out --links");
  if (is_url(images.file(0).native()) || images.slice(0) >= 0)
    throw InputError("remote images and slices have no files to link to; leave out --links");
  if (images.reading().tile > 0)
    throw InputError("tiles have no files to link to; leave out --links, or add --tile 0");
  const fs::path way = fs::weakly_canonical(fs::absolute(folder))
                           .lexically_relative(fs::weakly_canonical(fs::absolute(images.source())));
  if (*way.begin() != "..") {
    throw InputError("links inside {} would be taken for more images; choose an output outside it",
                     images.source().string());
  }
}

// The links in `folder`/groups/N, by their paths from `folder`.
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

// Replaces those with a link to each image, the most typical first.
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

Assignment cluster(const eval::Points& points, int64_t clusters, uint64_t seed, at::Device device) {
  require_images(clusters, points.size(), "readable image");
  const at::Tensor sample =
      points.sample(std::max(points.most_kept(), least_for_a_centre * clusters)).to(device);
  const dist::World alone;
  const eval::KMeans kmeans{.clusters = clusters, .rounds = rounds};
  const auto starts = static_cast<uint64_t>(
      std::clamp(products_for_all_starts / rounds / clusters / sample.numel(), 1.0, most_starts));
  at::Tensor centres;
  double highest = -INFINITY;
  for (uint64_t start = 0; start < starts; ++start) {
    const at::Tensor own =
        kmeans(sample, sample.size(0), Random(seed, Purpose::clustering, {start}), alone).centroids;
    const auto score = nearest_centres(sample, own).scores.sum().item<double>();
    if (score > highest) std::tie(highest, centres) = std::pair(score, own);
  }
  const Assignment best = nearest_centres(points, centres);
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

void cluster_images(const ClusterRequest& request, const eval::Extractor& extractor) {
  const dataset::ImageSet images = open_images(request.images, extractor);
  const fs::path& folder = request.folder;
  require_images(request.clusters, images.size(), "image");
  if (request.links) check_linkable(images, folder);
  std::optional<Outputs> outputs;
  extractor.world.on_lead([&] {
    std::vector<std::string> names;
    if (request.links) names = existing_links(folder);
    names.insert(names.end(), {"clusters.csv", "gallery.html"});
    outputs.emplace(folder, std::vector{images.source()}).claim(names);
  });
  const StoredFeatures all = features_of(extractor, images);
  extractor.world.on_lead([&] {
    const Assignment assignment = cluster(eval::directions(all.points), request.clusters,
                                          request.seed, extractor.hardware.device);
    Table table(folder / "clusters.csv", images, Assignment::columns());
    assignment.write(table, all.images);
    table.commit();

    const std::vector<Group> groups = list_groups(assignment, all.images);
    if (std::ssize(groups) < request.clusters)
      log::warn("the images are too alike to fill more than {} of the groups", groups.size());
    write_atomically(folder / "gallery.html", html::gallery_page(groups, images));
    if (request.links) write_links(groups, images, folder, *outputs);
    log::info("put {} into {}; see gallery.html and clusters.csv in {}",
              count_of(std::ssize(all.images), "image"), count_of(std::ssize(groups), "group"),
              folder.string());
  });
}

}  // namespace swav::commands
