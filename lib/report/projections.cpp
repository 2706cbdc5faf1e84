#include <algorithm>
#include <cmath>
#include <set>

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linalg_svd.h>

#include "dataset/survey.h"
#include "launch/signals.h"
#include "outputs/gallery.h"
#include "outputs/html.h"
#include "report/figures.h"

namespace swav::report {
namespace {

constexpr int64_t most_mapped = 500;
constexpr int tsne_steps = 300;
constexpr int exaggerated_steps = 75;
constexpr int64_t least_patches_a_side = 7;

// [rows, count]: the rows along their principal components, with zeros for any that they lack.
at::Tensor principal_components(const at::Tensor& rows, int64_t count) {
  const auto [left, sizes, right] = at::linalg_svd(rows.sub(rows.mean(0)), /*full_matrices=*/false);
  const at::Tensor main = left.mul(sizes).slice(1, 0, count);
  return at::constant_pad_nd(main.mul(main.pow(3).sum(0).sign()), {0, count - main.size(1)});
}

// Each point's neighbours as a distribution of that perplexity, by bisection on its sharpness.
at::Tensor affinities(const at::Tensor& points, double perplexity) {
  const at::Tensor cosines = points.mm(points.t()).fill_diagonal_(-1e6);
  const at::Tensor log_sharpness = points.new_full({points.size(0), 1}, 4);
  at::Tensor shares;
  for (int round = 0; round < 12; ++round) {
    shares = cosines.mul(log_sharpness.exp()).softmax(1);
    const at::Tensor entropy = shares.xlogy(shares).sum(1, /*keepdim=*/true).neg();
    log_sharpness.add_(entropy.sub(std::log(perplexity)).sign(), std::ldexp(4, -round));
  }
  return shares.add(shares.t()).div(2 * points.size(0));
}

at::Tensor to_unit_range(const at::Tensor& values) {
  const at::Tensor least = values.amin(0);
  return values.sub(least).div(values.amax(0).sub(least).clamp_min(1e-12));
}

}  // namespace

at::Tensor tsne(const at::Tensor& points) {
  const int64_t count = points.size(0);
  at::Tensor places = principal_components(points, 2);
  if (count < 8) return places;
  places.mul_(places.abs().max().clamp_min(1e-12).reciprocal().mul(1e-3));
  const at::Tensor wanted = affinities(points, std::min(30.0, count / 4.0));
  const at::Tensor velocity = places.new_zeros(places.sizes());
  for (int step = 0; step < tsne_steps; ++step) {
    launch::throw_if_stopped();
    const bool is_early = step < exaggerated_steps;
    const double exaggeration = is_early ? 12 : 1;
    const at::Tensor squares = places.square().sum(1);
    const at::Tensor kernel = squares.add(1)
                                  .addmm(places, places.t(), 1, -2)
                                  .add_(squares.unsqueeze(1))
                                  .reciprocal_()
                                  .fill_diagonal_(0);
    const at::Tensor forces =
        wanted.mul(exaggeration).sub_(kernel, 1 / kernel.sum().item<double>()).mul_(kernel);
    const at::Tensor gradient = places.mul(forces.sum(1, /*keepdim=*/true)).sub_(forces.mm(places));
    places.add_(velocity.mul_(is_early ? 0.5 : 0.8).sub_(gradient, count / exaggeration));
  }
  return places;
}

std::string embedding_map(const at::Tensor& points, std::span<const int64_t> shown,
                          const dataset::ImageSet& images) {
  const int64_t stride = (std::ssize(shown) + most_mapped - 1) / most_mapped;
  const at::Tensor places =
      to_unit_range(tsne(points.slice(0, 0, std::nullopt, stride).contiguous())).contiguous();
  const int64_t columns = std::max<int64_t>(std::llround(1.6 * std::sqrt(places.size(0))), 12);
  const int64_t rows = columns * 5 / 8;
  // An image takes its own cell or one beside it, and is left out if all are taken.
  constexpr std::pair<int, int> around[] = {{0, 0}, {1, 0},   {-1, 0}, {0, 1}, {0, -1},
                                            {1, 1}, {-1, -1}, {1, -1}, {-1, 1}};
  std::set<std::pair<int64_t, int64_t>> taken;
  std::string cells;
  for (int64_t i = 0; i < places.size(0); ++i) {
    const float* place = places.const_data_ptr<float>() + 2 * i;
    for (const auto& [right, down] : around) {
      const int64_t x =
          std::clamp<int64_t>(std::llround(place[0] * (columns - 1)) + right, 0, columns - 1);
      const int64_t y =
          std::clamp<int64_t>(std::llround(place[1] * (rows - 1)) + down, 0, rows - 1);
      if (!taken.emplace(x, y).second) continue;
      cells += html::picture(images, shown[i * stride], 48,
                             fmt::format(R"( style="grid-area:{}/{}")", y + 1, x + 1));
      break;
    }
  }
  return fmt::format(
      "<div class=\"card map\" style=\"grid-template:repeat({},1fr)/repeat({},1fr)\">{}</div>\n",
      rows, columns, cells);
}

std::string patch_components(eval::Extractor extractor, const dataset::ImageSet& images) {
  const dataset::ImageSet few = dataset::sample(images, 8);
  int side = 0;
  extractor.batch_size = few.size();
  extractor.names_broken = false;
  extractor.view = image::View::whole(extractor.model.spec.view.size);  // as in a thumbnail
  extractor.summarise = [&](const at::Tensor& views, nn::Pass& pass) {
    std::vector<at::Tensor> maps =
        extractor.model.encode(std::array{views}, pass, model::Want::maps).maps;
    while (maps.size() > 1 && maps.back().size(2) < least_patches_a_side) maps.pop_back();
    side = static_cast<int>(maps.back().size(2));
    return maps.back().to(at::kFloat).permute({0, 2, 3, 1}).flatten(1);
  };
  eval::FeatureBatch all;
  extractor.for_each_batch(few, [&](const eval::FeatureBatch& batch) { all = batch; });
  if (all.images.empty()) return {};
  const at::Tensor patches = all.features.cpu().view({std::ssize(all.images) * side * side, -1});
  const at::Tensor components = principal_components(nn::unit_length(patches), 3);
  const at::Tensor stddevs = components.square().mean(0).sqrt().clamp_min(1e-12);
  const at::Tensor colours =
      components.div(stddevs).mul(1.5).sigmoid().mul(255).to(at::kByte).contiguous().view(
          {std::ssize(all.images), -1});
  std::string originals;
  std::string paintings;
  for (int64_t row = 0; row < colours.size(0); ++row) {
    const auto* pixels = colours[row].const_data_ptr<uint8_t>();
    const image::Image painting{side, side, {pixels, pixels + colours.size(1)}};
    originals += html::picture(few, all.images[row], 128);
    paintings += fmt::format(R"(<img class="blocks" alt="its patch features" src="{}">)",
                             html::data_url("image/png", image::encode(painting, ".png")));
  }
  return fmt::format(
      "<div class=\"card\"><div class=\"strip stretched\">{}</div><div "
      "class=\"strip\">{}</div></div>\n",
      originals, paintings);
}

}  // namespace swav::report
