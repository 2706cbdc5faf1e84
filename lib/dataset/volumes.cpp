#include "dataset/volumes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/counter.h"
#include "base/hash.h"
#include "dataset/reader.h"
#include "dataset/subjects.h"
#include "dataset/survey.h"
#include "image/format.h"
#include "storage/disk_cache.h"

namespace swav::dataset {
namespace {

constexpr int64_t pictures_sniffed = 8;
constexpr uint64_t usual_header_bytes = 1 << 14;

bool may_be_volume(const std::string& name) {
  const image::Format* format = image::format_of_name(name);
  return format ? format->describe != nullptr : !image::has_array_name(name);
}

// `if_broken` stands for a file that cannot be described.
Volumes describe_all(const ImageSet& set, std::span<const int64_t> chosen,
                     const std::optional<image::Volume>& if_broken) {
  Volumes volumes(chosen.size(), if_broken);
  for_each_readable(
      set.subset(chosen),
      [&](int64_t i, ImageReader& /*reader*/) {
        set.open_file(chosen[i], [&](const image::FilePart& file) {
          volumes[i] = image::describe_volume(file);
        });
      },
      Counter("reading the headers of", std::ssize(chosen)).listener());
  return volumes;
}

// Files that are named as pictures are taken at their word, unless a sample shows otherwise.
std::vector<int64_t> entries_to_describe(const ImageSet& set) {
  const ImageSet few = sample(set, pictures_sniffed);
  std::vector<int64_t> chosen;
  for (int64_t i = 0; i < few.size(); ++i) {
    if (!may_be_volume(few.name(i))) chosen.push_back(few.entry(i));
  }
  const bool are_misnamed =
      std::ranges::any_of(describe_all(set, chosen, std::nullopt), &Volumes::value_type::has_value);
  chosen.clear();
  std::string plain_ending = "/";  // the last extension that was no volume's
  set.listing().names.for_each([&](int64_t entry, const std::string& name) {
    if (name.ends_with(plain_ending)) return;
    if (are_misnamed || may_be_volume(name)) {
      chosen.push_back(entry);
    } else {
      plain_ending = name.substr(name.rfind('.'));
    }
  });
  return chosen;
}

// By entry.
std::unordered_map<int64_t, image::Volume> find_volumes(const ImageSet& set) {
  const std::vector<int64_t> chosen = entries_to_describe(set);
  std::unordered_map<int64_t, image::Volume> volumes;
  for (size_t i = 0; const std::optional<image::Volume>& volume : read_headers(set, chosen)) {
    if (const int64_t entry = chosen[i++]; volume) volumes[entry] = *volume;
  }
  return volumes;
}

void append_label(const Labels& from, int64_t entry, Labels& to) {
  if (!from.numbers().empty()) to.append(from.classes()[from.numbers()[entry]]);
}

}  // namespace

// Most headers are short, so the whole of a remote file is fetched only if its start is of a volume
// and shows no image.
Volumes read_headers(const ImageSet& set, std::span<const int64_t> chosen) {
  const std::optional<ImageSet> starts = set.with_starts_alone(usual_header_bytes);
  if (!starts) return describe_all(set, chosen, std::nullopt);
  Volumes volumes = describe_all(*starts, chosen, image::Volume());
  std::vector<size_t> places;
  std::vector<int64_t> unclear;
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (volumes[i].value_or(image::Volume{.slices = 1}).slices > 0) continue;
    places.push_back(i);
    unclear.push_back(chosen[i]);
  }
  for (size_t i = 0; const auto& volume : describe_all(set, unclear, std::nullopt))
    volumes[places[i++]] = volume;
  return volumes;
}

Listing with_named_slices(Listing listing) {
  if (listing.table.empty()) return listing;
  listing.names.for_each([&](int64_t /*entry*/, const std::string& name) {
    if (contains(name, '#') && split_slice(name).second >= 0) listing.names_slices = true;
  });
  if (!listing.names_slices) return listing;
  const NameList named = std::exchange(listing.names, {});
  for (int64_t entry = 0; entry < named.size(); ++entry) {
    const std::string name = named[entry];
    const auto [file, slice] = split_slice(name);
    listing.names.append(file);
    listing.origins.push_back({entry, entry, slice});
  }
  return listing;
}

std::optional<Listing> list_slices(const ImageSet& files) {
  const ImageSet set = files.without_slices();
  const Listing& listed = set.listing();
  std::unordered_map<int64_t, image::Volume> volumes = find_volumes(set);
  if (volumes.empty()) return std::nullopt;

  Listing all = listed;
  all.names = all.written = {};
  all.labels = all.groups = {};
  all.members.clear();
  all.origins.clear();
  NameSample without_pixels;
  std::unordered_map<std::string, int64_t> first_of_file;
  for (int64_t entry = 0; entry < set.size(); ++entry) {
    const std::string name = listed.names[entry];
    const image::Volume volume = volumes.contains(entry) ? volumes[entry] : set.volume(entry);
    const int only = files.slice(entry);
    if (volume.slices == 0) without_pixels.add(name);
    // Shards may repeat a name for different files.
    const int64_t file = only < 0 ? all.names.size()
                                  : first_of_file.try_emplace(name, all.names.size()).first->second;
    for (int slice = 0; slice < (only < 0 ? volume.slices : 1); ++slice) {
      all.origins.push_back({entry, file, only < 0 && volume.is_sliced ? slice : only});
      all.names.append(name);
      append_label(listed.labels, entry, all.labels);
      append_label(listed.groups, entry, all.groups);
      if (!listed.members.empty()) all.members.push_back(listed.members[entry]);
      if (listed.written.size() > 0) all.written.append(listed.written[entry]);
    }
  }
  without_pixels.note(all.notes, "left out {} with no pixels: {}",
                      without_pixels.counted("DICOM file"));
  note_missing_subjects(volumes, all.notes);
  all.volumes = std::move(volumes);
  return all;
}

void require_room_for_slices(const ImageSet& images) {
  constexpr double margin = 1.15;
  std::set<int64_t> seen;
  double bytes = 0;
  for (int64_t image = 0; image < images.size() && !images.listing().origins.empty(); ++image) {
    if (images.slice(image) >= 0 && seen.insert(images.file_number(image)).second)
      bytes += images.volume(image).slices * images.volume(image).slice_bytes;
  }
  if (bytes == 0 || margin * bytes <= DiskCache::of_data().limit()) return;
  throw InputError(
      "the volumes in {} are decoded into a disk cache, which must hold them all and is limited to "
      "{:g} GB; set SWAV_DATA_CACHE_GB={:.0f}, and SWAV_DATA_CACHE to a folder with that much room",
      images.source().string(), DiskCache::of_data().limit() / 1e9,
      std::ceil(margin * bytes / 1e9));
}

std::string read_slice(uint64_t stamp, int slice, const std::function<std::string()>& read_file) {
  const DiskCache& cache = DiskCache::of_data();
  const auto key_of = [&](int number) { return hash(fmt::format("slice 1 {} {}", stamp, number)); };
  std::optional<std::string> found = cache.read(key_of(slice));
  if (found) return std::move(*found);
  const FileDescriptor held = cache.lock(key_of(-1));
  found = cache.read(key_of(slice));
  if (int number = 0; !found) {
    image::decode_slices(read_file(), [&](const image::Raster& raster) {
      const std::string encoded = image::encode_slice(raster);
      cache.write(key_of(number), encoded);
      if (number++ == slice) found = encoded;
    });
  }
  if (!found) throw image::BrokenImage("the volume has no slice {}", slice);
  return std::move(*found);
}

}  // namespace swav::dataset
