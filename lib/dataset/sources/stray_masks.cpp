#include "dataset/sources/stray_masks.h"

#include <map>

#include "dataset/sources/storage.h"
#include "image/decode.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr std::string_view lossless = " png bmp tif tiff gif pgm ppm pbm ";
constexpr size_t masks_sampled = 8;  // of each kind
constexpr uint64_t most_sampled_bytes = 64 << 20;
constexpr double least_sampled_side = 256;
constexpr double most_changes_in_masks = 0.15;  // of the pixels
constexpr double least_contrast = 3;            // between the changes in images and in their masks

bool is_word_for_masks(const std::string& word) {
  constexpr auto endings = std::to_array<std::string_view>(
      {"mask", "masks", "label", "labels", "annot", "annotation", "annotations", "truth",
       "segmentation", "segmentationclass", "segmentationobject"});
  return is_one_of(word, {"gt", "seg"}) ||
         std::ranges::any_of(endings, [&](std::string_view end) { return word.ends_with(end); });
}

struct Name {
  std::string mark;  // the end of the stem, or the folder, that speaks of masks; or empty
  std::string stem;  // without such an end
  std::string extension;

  explicit Name(const std::string& written) {
    const fs::path path = lowercase(written);
    stem = path.stem();
    extension = path.extension();
    const size_t gap = stem.find_last_of(" _-.");
    if (gap != std::string::npos && is_word_for_masks(stem.substr(gap + 1))) {
      mark = stem.substr(gap);
      stem.erase(gap);
      return;
    }
    for (const fs::path& folder : path.parent_path()) {
      if (std::ranges::any_of(split_words(folder.native(), " _-.0123456789"), is_word_for_masks))
        mark = folder;
    }
  }

  bool may_be_mask_of(const Name& image) const {
    return image.mark.empty() && stem == image.stem &&
           (!mark.empty() || extension != image.extension);
  }
};

// The files that may be masks, by their mark and extension. One without a mark must be next to
// another of its stem.
std::map<std::string, std::vector<int64_t>> find_suspects(const NameList& names) {
  std::map<std::string, std::vector<int64_t>> kinds;
  const auto add = [&](int64_t file, const Name& name) {
    std::vector<int64_t>& kind = kinds[name.mark + name.extension];
    if (kind.empty() || kind.back() != file) kind.push_back(file);
  };
  const auto without_extension = [](std::string_view name) {
    return name.substr(0, name.rfind('.'));
  };
  std::string previous;
  names.for_each([&](int64_t file, const std::string& name) {
    const bool are_namesakes = without_extension(name) == without_extension(previous);
    if (are_namesakes && image::has_extension(previous, lossless)) add(file - 1, Name(previous));
    if (image::has_extension(name, lossless)) {
      if (const Name own(name); are_namesakes || !own.mark.empty()) add(file, own);
    }
    previous = name;
  });
  return kinds;
}

// The share of a file's pixels that differ from the one before. Nothing if it is large or broken.
std::optional<double> share_of_changes(const fs::path& file) try {
  const image::Image picture =
      image::decode(storage::read_all(file, most_sampled_bytes), {.short_side = least_sampled_side},
                    {.scales_each_image = true, .extra_bands = image::Decoding::ExtraBands::drop});
  int64_t changes = 0;
  for (size_t at = 3; at < picture.pixels.size(); at += 3) {
    const uint8_t* pixel = &picture.pixels[at];
    changes += !std::equal(pixel, pixel + 3, pixel - 3);
  }
  return 1.0 * changes / picture.width / picture.height;
} catch (const image::BrokenImage&) {
  return std::nullopt;
} catch (const InputError&) {
  return std::nullopt;
}

struct Sample {
  std::string kind;
  int64_t suspect;
  Name name;
  std::optional<int64_t> image;  // whose mask it would be
};

std::vector<Sample> sample_with_images(const NameList& names,
                                       const std::map<std::string, std::vector<int64_t>>& kinds) {
  std::vector<Sample> samples;
  std::multimap<std::string, size_t> by_stem;
  for (const auto& [kind, files] : kinds) {
    const size_t count = std::min(files.size(), masks_sampled);
    for (size_t i = 0; i < count; ++i) {
      const int64_t file = files[i * files.size() / count];
      samples.push_back({kind, file, Name(names[file])});
      by_stem.emplace(samples.back().name.stem, samples.size() - 1);
    }
  }
  names.for_each([&](int64_t file, const std::string& written) {
    const Name name(written);
    for (auto [match, end] = by_stem.equal_range(name.stem); match != end; ++match) {
      if (Sample& sample = samples[match->second]; sample.name.may_be_mask_of(name))
        sample.image = file;
    }
  });
  return samples;
}

// A mask is plain, and far plainer than its image, which one of two drawings is not.
bool are_masks(const Listing& listing, const std::string& kind, std::span<const Sample> samples) {
  int compared = 0;
  int masks = 0;
  for (const Sample& sample : samples) {
    if (sample.kind != kind || !sample.image) continue;
    const auto image = share_of_changes(listing.base / listing.names[*sample.image]);
    if (!image) continue;
    const auto mask = share_of_changes(listing.base / listing.names[sample.suspect]);
    if (!mask) continue;
    ++compared;
    masks += *mask <= most_changes_in_masks && *image > least_contrast * *mask;
  }
  return 4 * masks > 3 * compared;
}

}  // namespace

void leave_out_masks(Listing& listing) {
  const auto kinds = find_suspects(listing.names);
  if (kinds.empty()) return;
  const std::vector<Sample> samples = sample_with_images(listing.names, kinds);
  std::vector<bool> is_mask(listing.names.size());
  for (const auto& [kind, files] : kinds) {
    if (!are_masks(listing, kind, samples)) continue;
    for (const int64_t file : files) is_mask[file] = true;
  }
  NameList images;
  NameSample masks;
  listing.names.for_each([&](int64_t file, const std::string& name) {
    if (is_mask[file]) {
      masks.add(name);
    } else {
      images.append(name);
    }
  });
  listing.names = std::move(images);
  masks.note(listing.annotation_notes,
             "left out {} of other images: {}; if they are images too, name all the files with a "
             "pattern like `**/*.png`",
             masks.counted("mask"));
}

}  // namespace swav::dataset
