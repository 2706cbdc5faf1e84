#include "embed/feature_cache.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <regex>

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "device/feed.h"
#include "formats/npy_file.h"
#include "formats/safetensors.h"
#include "storage/cache_note.h"

namespace swav::commands {
namespace {

constexpr int features_version = 1;  // Raise it when the same model and file give other features.
constexpr std::chrono::days keep_unused(30);
constexpr uintmax_t most_cached_bytes = uintmax_t{20} << 30;
constexpr std::chrono::hours keep_surplus(1);  // since the same command may need it again
constexpr size_t most_open_matrices = 200;     // What others hold is embedded again, into one.

// The features that a model gives in the hardware's type, and those of nn::Pass::mixed().
struct CacheFolders {
  fs::path plain;
  fs::path mixed;

  const fs::path& of(const eval::Extractor& extractor) const {
    return extractor.bfloat16 == eval::Extractor::Bfloat16::off ? plain : mixed;
  }
};

CacheFolders cache_folders(const eval::Extractor& extractor, const dataset::ImageSet& set) {
  const model::Model& model = extractor.model;
  Hasher hasher;
  hasher.add(fmt::format("{} {} {} {} {}", features_version, model.spec.metadata(),
                         set.reading().decoding.value_range, model.spec.view.resize,
                         c10::toString(extractor.hardware.type)));
  for (const auto& [name, tensor] : model.backbone_tensors())
    hasher.add(formats::bytes_of(
        (tensor.dim() == 4 ? tensor.permute({0, 2, 3, 1}) : tensor).cpu().contiguous()));
  const auto folder = [](uint64_t key) {
    return feature_cache_folder() / fmt::format("{:016x}", key);
  };
  return {folder(hasher.value()), folder(~hasher.value())};
}

fs::path index_of(fs::path own_matrix) { return own_matrix.replace_extension(".index"); }

// A cached matrix was last used when its index was touched.
void remove_unused() {
  std::error_code ignored;
  const std::regex own_folder("[0-9a-f]{16}");
  const std::regex own_file(R"([0-9a-f]{16}\.index|\d{15,}-\d+\.(npy|index)(\.\d+\.partial)?)");
  std::multimap<fs::file_time_type, fs::path, std::greater<>> files;
  for (const fs::path& folder : fs::directory_iterator(feature_cache_folder(), ignored)) {
    if (!std::regex_match(folder.filename().native(), own_folder)) continue;
    for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
      if (std::regex_match(file.filename().native(), own_file))
        files.emplace(std::max(fs::last_write_time(file, ignored),
                               fs::last_write_time(index_of(file), ignored)),
                      file);
    }
  }
  const fs::file_time_type now = fs::file_time_type::clock::now();
  for (uintmax_t bytes = 0; const auto& [used, file] : files) {
    if (file.extension() == ".npy") {
      const uintmax_t size = fs::file_size(file, ignored);
      bytes += ignored ? 0 : size;
    }
    const bool is_surplus = bytes > most_cached_bytes && used < now - keep_surplus;
    if ((is_surplus || used < now - keep_unused) && fs::remove(file, ignored))
      fs::remove(file.parent_path(), ignored);  // if it is empty
  }
}

void write_index(const fs::path& index, const fs::path& matrix, std::span<const int64_t> stamps) {
  formats::write_safetensors(index, {{"stamps", device::upload(stamps, at::kCPU)}},
                             {{"matrix", percent_encode(fs::absolute(matrix).native())},
                              {"stamp", std::to_string(file_stamp(matrix))}});
  remove_unused();
}

using Matrix = std::shared_ptr<const formats::NpyReader>;

struct Indexed {
  Matrix matrix;
  at::Tensor stamps;
};

// Nothing if the index is damaged, or its matrix has changed.
std::optional<Indexed> open_index(const fs::path& index, int64_t width) try {
  const formats::SafetensorsFile file(index);
  formats::Metadata metadata = file.header().metadata;
  const fs::path matrix = percent_decode(metadata["matrix"]);
  if (metadata["stamp"] != std::to_string(file_stamp(matrix)) ||
      !file.header().entries.contains("stamps"))
    return std::nullopt;
  const at::Tensor stamps = file.read("stamps").flatten().to(at::kLong);
  return Indexed{std::make_shared<formats::NpyReader>(matrix, stamps.size(0), width), stamps};
} catch (const InputError&) {
  return std::nullopt;
}

struct Place {
  const formats::NpyReader* matrix = nullptr;
  int64_t row = 0;
};

// The rows that are known so far, for each image of a set.
struct Known {
  std::vector<std::pair<int64_t, int64_t>> by_stamp;  // and the image
  std::vector<Place> rows;
  std::vector<Matrix> matrices;

  explicit Known(std::span<const int64_t> stamps) : rows(stamps.size()) {
    for (int64_t image = 0; image < std::ssize(stamps); ++image)
      by_stamp.emplace_back(stamps[image], image);
    std::ranges::sort(by_stamp);
  }

  // Whether any row was of use.
  bool add(const Indexed& found) {
    bool is_used = false;
    for (int64_t row = 0; const int64_t stamp :
                          std::span(found.stamps.const_data_ptr<int64_t>(), found.stamps.size(0))) {
      for (auto at = std::ranges::lower_bound(by_stamp, std::pair(stamp, int64_t{0}));
           at != by_stamp.end() && at->first == stamp && !rows[at->second].matrix; ++at) {
        rows[at->second] = {found.matrix.get(), row};
        is_used = true;
      }
      ++row;
    }
    if (is_used) matrices.push_back(found.matrix);
    return is_used;
  }

  void look_in(const fs::path& folder, int64_t width) {
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
      if (file.extension() != ".index" || matrices.size() == most_open_matrices) continue;
      if (const std::optional<Indexed> found = open_index(file, width); found && add(*found))
        fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
    }
  }
};

// Embeds `missing`, and gives rank 0 the rows, if there are any. `stamps` are of the whole set.
std::optional<Indexed> embed_missing(const eval::Extractor& extractor, const dataset::ImageSet& set,
                                     std::span<const int64_t> missing,
                                     std::span<const int64_t> stamps, fs::path folder) {
  std::optional<formats::NpyFile> matrix;
  fs::path file;
  bool is_kept = false;
  extractor.world.on_lead([&] {
    std::error_code error;
    fs::create_directories(folder, error);
    is_kept = access(folder.c_str(), W_OK) == 0;
    if (!is_kept) {
      log::warn(
          "cannot write to {}, so these features are not kept; set SWAV_FEATURES to another folder",
          folder.string());
      folder = fs::temp_directory_path();
    }
    file = folder /
           fmt::format("{}-{}.npy",
                       fs::file_time_type::clock::now().time_since_epoch().count() & INT64_MAX,
                       getpid());
    matrix.emplace(file, extractor.width());
  });
  std::vector<int64_t> written;
  extractor.stream_to_lead(
      set.subset(missing),
      [&](const eval::FeatureBatch& batch) {
        try {
          matrix->append(batch.features);
        } catch (const Error& error) {
          throw Error("{}; or set SWAV_FEATURES to another folder for the features", error.what());
        }
        for (const int64_t image : batch.images) written.push_back(stamps[missing[image]]);
      },
      /*may_be_none=*/true);
  std::optional<Indexed> found;
  extractor.world.on_lead([&] {
    if (written.empty()) return;
    matrix->commit();
    found = {std::make_shared<formats::NpyReader>(file, std::ssize(written), extractor.width()),
             device::upload(written, at::kCPU)};
    if (is_kept) {
      write_index(index_of(file), file, written);
      log::info("embedded {}, whose features are kept in {}",
                count_of(std::ssize(written), "image"), folder.string());
    } else {
      fs::remove(file);
    }
  });
  return found;
}

// It keeps `matrices` open.
eval::Points points_at(std::vector<Place> places, std::vector<Matrix> matrices, int64_t width) {
  const auto kept = std::make_shared<std::pair<std::vector<Place>, std::vector<Matrix>>>(
      std::move(places), std::move(matrices));
  const auto take = [kept, width](std::span<const int64_t> rows) {
    const at::Tensor taken = at::empty({std::ssize(rows), width}, at::kFloat);
    const std::span values(taken.data_ptr<float>(), taken.numel());
    for (int64_t first = 0, end = 0; first < std::ssize(rows); first = end) {
      const Place start = kept->first.at(rows[first]);
      const auto follows = [&](const Place& next) {
        return next.matrix == start.matrix && next.row == start.row + end - first;
      };
      while (end < std::ssize(rows) && follows(kept->first.at(rows[end]))) ++end;
      start.matrix->read(start.row, values.subspan(first * width, (end - first) * width));
    }
    return taken;
  };
  return {std::ssize(kept->first), width, take};
}

// Deals the batches out as the extractor would.
void replay_features(eval::Extractor extractor, const dataset::ImageSet& set,
                     const eval::UseBatch& use) {
  extractor.replay = nullptr;
  const StoredFeatures stored = features_of(extractor, set);
  const dist::World& world = extractor.world;
  std::vector<int64_t> images = stored.images;
  images.resize(world.agree({std::ssize(images)})[0]);
  images = world.agree(std::move(images));
  const int64_t round = extractor.batch_size * world.size();
  for (int64_t first = 0; first < std::ssize(images); first += round) {
    world.throw_if_stopped();
    const int64_t count = std::min(round, std::ssize(images) - first);
    const at::Tensor all = world.is_lead() ? stored.points.slice(first, count)
                                           : at::empty({count, extractor.width()}, at::kFloat);
    world.host().broadcast(all, 0);
    const int64_t begin = std::min(extractor.batch_size * world.rank(), count);
    const int64_t end = std::min(begin + extractor.batch_size, count);
    use({all.slice(0, begin, end).to(extractor.hardware.device),
         {images.begin() + first + begin, images.begin() + first + end}});
  }
}

}  // namespace

std::vector<int64_t> stamps_of(const dataset::ImageSet& images) {
  std::vector<int64_t> stamps(images.size());
  at::parallel_for(0, images.size(), 1024, [&](int64_t first, int64_t end) {
    for (int64_t image = first; image < end; ++image)
      stamps[image] = static_cast<int64_t>(images.stamp(image));
  });
  return stamps;
}

void remember_features(const eval::Extractor& extractor, const dataset::ImageSet& set,
                       const fs::path& matrix, std::span<const int64_t> stamps) try {
  const fs::path folder = cache_folders(extractor, set).of(extractor);
  make_folder(folder);
  write_index(folder / fmt::format("{:016x}.index", hash(fs::canonical(matrix).native())), matrix,
              stamps);
} catch (const Error& error) {
  log::info("other commands will not find these features: {}", error.what());
}

StoredFeatures features_of(const eval::Extractor& extractor, const dataset::ImageSet& set) {
  const dist::World& world = extractor.world;
  CacheFolders folders;
  std::vector<int64_t> stamps;
  std::optional<Known> known;
  std::vector<int64_t> missing;
  world.on_lead([&] {
    folders = cache_folders(extractor, set);
    stamps = stamps_of(set);
    known.emplace(stamps).look_in(folders.plain, extractor.width());
    if (folders.of(extractor) != folders.plain) known->look_in(folders.mixed, extractor.width());
    for (int64_t image = 0; image < set.size(); ++image) {
      if (!known->rows[image].matrix) missing.push_back(image);
    }
  });
  missing.resize(world.agree({std::ssize(missing)})[0]);
  if (std::ssize(missing) < set.size())
    log::info("reusing the features of {}", count_of(set.size() - std::ssize(missing), "image"));
  if (!missing.empty()) {
    world.host().broadcast(at::from_blob(missing.data(), {std::ssize(missing)}, at::kLong), 0);
    const eval::Extractor chosen = extractor.with_precision_for(set.subset(missing));
    if (const auto found = embed_missing(chosen, set, missing, stamps, folders.of(chosen)))
      known->add(*found);
  }
  std::vector<int64_t> images;
  std::vector<Place> places;
  std::vector<Matrix> matrices;
  world.on_lead([&] {
    matrices = std::move(known->matrices);
    for (int64_t image = 0; image < set.size(); ++image) {
      if (!known->rows[image].matrix) continue;
      images.push_back(image);
      places.push_back(known->rows[image]);
    }
    if (images.empty()) throw InputError("no image in {} is readable", set.source().string());
  });
  return {std::move(images), points_at(std::move(places), std::move(matrices), extractor.width())};
}

eval::Extractor with_cache(eval::Extractor extractor) {
  extractor.replay = replay_features;
  return extractor;
}

}  // namespace swav::commands
