#include "dataset/volumes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/counter.h"
#include "base/disk_cache.h"
#include "base/hash.h"
#include "dataset/reader.h"
#include "dataset/survey.h"
#include "image/format.h"
#include "image/volume.h"

namespace swav::dataset {
namespace {

constexpr int64_t pictures_sniffed = 8;
constexpr uint64_t usual_header_bytes = 1 << 14;

using Volumes = std::vector<std::optional<image::Volume>>;  // by entry

bool may_be_volume(const std::string& name) {
  const image::Format* format = image::format_of_name(name);
  return format ? format->describe != nullptr : !image::has_array_name(name);
}

// A file that cannot be described is reported when it is read.
Volumes describe_all(const ImageSet& set, std::span<const int64_t> chosen) {
  Volumes volumes(chosen.size());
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

// Most headers are short, so the whole of a remote file is fetched only if its start shows no
// image.
Volumes describe_cheaply(const ImageSet& set, std::span<const int64_t> chosen) {
  const std::optional<ImageSet> starts = set.with_starts_alone(usual_header_bytes);
  if (!starts) return describe_all(set, chosen);
  Volumes volumes = describe_all(*starts, chosen);
  std::vector<size_t> places;
  std::vector<int64_t> unclear;
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (volumes[i].value_or(image::Volume()).slices > 0) continue;
    places.push_back(i);
    unclear.push_back(chosen[i]);
  }
  for (size_t i = 0; const auto& volume : describe_all(set, unclear)) volumes[places[i++]] = volume;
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
      std::ranges::any_of(describe_all(set, chosen), [](auto& one) { return one.has_value(); });
  chosen.clear();
  for (int64_t entry = 0; entry < set.size(); ++entry) {
    if (are_misnamed || may_be_volume(set.name(entry))) chosen.push_back(entry);
  }
  return chosen;
}

// Says where the headers cannot keep a patient's images together.
void note_subjects(const ImageSet& set, const Volumes& volumes, std::vector<std::string>& notes) {
  const bool are_alike = have_one_patient_id({&set, 1});
  std::set<uint64_t> by_study;
  int64_t unknown = 0;
  for (const std::optional<image::Volume>& volume : volumes) {
    if (!volume || volume->slices == 0 || (volume->patient != 0 && !are_alike)) continue;
    if (volume->study != 0) by_study.insert(volume->study);
    unknown += volume->study == 0 && !volume->is_sliced;
  }
  if (!by_study.empty()) {
    notes.push_back(fmt::format(
        "{}, so {} studies are the groups for splits and scores; if a patient has several, give a "
        "table with a `group` column",
        are_alike ? "all DICOM files have one patient ID" : "some DICOM files have no patient ID",
        with_commas(std::ssize(by_study))));
  }
  if (unknown > 0) {
    notes.push_back(
        fmt::format("no patient or study is named in {}, so splits and scores cannot keep a "
                    "patient's images together; give a table with a `group` column",
                    count_of(unknown, "DICOM file")));
  }
}

void append_label(const Labels& from, int64_t entry, Labels& to) {
  if (!from.numbers().empty()) to.append(from.classes()[from.numbers()[entry]]);
}

}  // namespace

Listing with_named_slices(Listing listing) {
  if (listing.table.empty()) return listing;
  for (int64_t entry = 0; entry < listing.names.size() && !listing.names_slices; ++entry)
    listing.names_slices = split_slice(listing.names[entry]).second >= 0;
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
  const std::vector<int64_t> chosen = entries_to_describe(set);
  const Volumes described = describe_cheaply(set, chosen);
  if (std::ranges::none_of(described, [](auto& one) { return one.has_value(); }))
    return std::nullopt;
  Volumes volumes(set.size());
  for (size_t i = 0; i < chosen.size(); ++i) volumes[chosen[i]] = described[i];

  Listing all = listed;
  all.names = all.written = {};
  all.labels = all.groups = {};
  all.members.clear();
  all.origins.clear();
  NameSample without_pixels;
  std::unordered_map<std::string, int64_t> first_of_file;
  for (int64_t entry = 0; entry < set.size(); ++entry) {
    const std::string name = listed.names[entry];
    const image::Volume volume = volumes[entry].value_or(image::Volume{.slices = 1});
    const int only = files.slice(entry);
    if (volume.slices == 0) without_pixels.add(name);
    // Shards may repeat a name for different files.
    const int64_t file = only < 0 ? all.names.size()
                                  : first_of_file.try_emplace(name, all.names.size()).first->second;
    for (int slice = 0; slice < (only < 0 ? volume.slices : 1); ++slice) {
      all.origins.push_back({entry, file, only < 0 && volume.is_sliced ? slice : only,
                             volume.slice_bytes * volume.slices, volume.patient, volume.study});
      all.names.append(name);
      append_label(listed.labels, entry, all.labels);
      append_label(listed.groups, entry, all.groups);
      if (!listed.members.empty()) all.members.push_back(listed.members[entry]);
      if (listed.written.size() > 0) all.written.append(listed.written[entry]);
    }
  }
  without_pixels.note(all.notes, "left out {} with no pixels: {}",
                      without_pixels.counted("DICOM file"));
  if (all.names.size() > 0) note_subjects(ImageSet(files.source(), all), volumes, all.notes);
  return all;
}

bool have_one_patient_id(std::span<const ImageSet> sets) {
  std::set<uint64_t> patients = {0};
  std::set<uint64_t> studies = {0};
  for (const ImageSet& set : sets) {
    for (int64_t image = 0; image < set.size() && !set.listing().origins.empty(); ++image) {
      patients.insert(set.subjects(image).patient);
      studies.insert(set.subjects(image).study);
    }
  }
  return patients.size() == 2 && studies.size() > 2;
}

void require_room_for_slices(const ImageSet& images) {
  constexpr double margin = 1.15;
  std::set<int64_t> seen;
  double bytes = 0;
  for (int64_t image = 0; image < images.size() && !images.listing().origins.empty(); ++image) {
    if (images.slice(image) >= 0 && seen.insert(images.file_number(image)).second)
      bytes += images.listing().origins[images.entry(image)].decoded_bytes;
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
