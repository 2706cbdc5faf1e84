#include "dataset/related.h"

#include <algorithm>
#include <span>
#include <unordered_map>

#include "base/disjoint_sets.h"
#include "base/hash.h"
#include "dataset/reader.h"

namespace swav::dataset {
namespace {

constexpr uint64_t no_digest = 0;

enum class Depth { size, middle, whole };

uint64_t digest_of(const image::FilePart& part, Depth depth) {
  constexpr uint64_t middle_bytes = 1024;
  constexpr uint64_t chunk_bytes = 1 << 20;
  Hasher hasher;
  hasher.add(std::to_string(part.size));
  const uint64_t begin = depth == Depth::middle ? part.size / 2 : 0;
  uint64_t end = depth == Depth::size ? 0 : part.size;
  if (depth == Depth::middle) end = std::min(end, begin + middle_bytes);
  std::string bytes;
  for (uint64_t at = begin; at < end; at += chunk_bytes) {
    bytes = part.read(at, std::min(chunk_bytes, end - at), std::move(bytes));
    hasher.add(bytes);
  }
  return hasher.value();
}

// By image; only those that are `chosen` get one.
std::vector<uint64_t> digests_of(const ImageSet& images, std::span<const int64_t> chosen,
                                 Depth depth) {
  std::vector<uint64_t> digests(images.size(), no_digest);
  const auto examine = [&](int64_t i, ImageReader& /*reader*/) {
    images.open_file(chosen[i], [&](const image::FilePart& part) {
      digests[chosen[i]] = digest_of(part, depth);
    });
  };
  const ImageSet some = images.subset(chosen);
  for_each_readable(depth == Depth::size ? some.without_prefetching() : some, examine);
  return digests;
}

// For each image, the first one of its file: itself, unless it is a tile or a slice.
std::vector<int64_t> firsts_of_files(const ImageSet& images) {
  std::unordered_map<int64_t, int64_t> first_of;
  std::vector<int64_t> firsts(images.size());
  for (int64_t image = 0; image < images.size(); ++image)
    firsts[image] = first_of.try_emplace(images.file_number(image), image).first->second;
  return firsts;
}

std::vector<int64_t> distinct(std::vector<int64_t> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  return numbers;
}

// Some images of one of the sets.
struct Candidates {
  const ImageSet& set;
  int64_t offset;  // of its images among all
  std::vector<int64_t> images;
  std::vector<uint64_t> digests;  // by image of the set
};

// Keeps those whose digest at that depth is another's too.
void narrow_down(std::vector<Candidates>& all, Depth depth) {
  std::unordered_map<uint64_t, int64_t> counts;
  for (Candidates& own : all) {
    own.digests = digests_of(own.set, own.images, depth);
    for (const uint64_t digest : own.digests) counts[digest] += digest != no_digest;
  }
  for (Candidates& own : all)
    std::erase_if(own.images, [&](int64_t image) { return counts[own.digests[image]] < 2; });
}

}  // namespace

std::vector<int64_t> find_same_files(const std::vector<ImageSet>& sets) {
  int64_t total = 0;
  std::vector<Candidates> files;
  files.reserve(sets.size());
  for (const ImageSet& set : sets)
    files.push_back({set, std::exchange(total, total + set.size()), firsts_of_files(set)});

  DisjointSets groups(total);
  for (Candidates& own : files) {
    for (int64_t image = 0; image < own.set.size(); ++image)
      groups.join(own.offset + image, own.offset + own.images[image]);
    own.images = distinct(own.images);
  }
  for (const Depth depth : {Depth::size, Depth::middle, Depth::whole}) narrow_down(files, depth);
  std::unordered_map<uint64_t, int64_t> first_with;
  for (const Candidates& own : files) {
    for (const int64_t image : own.images) {
      const int64_t number = own.offset + image;
      groups.join(number, first_with.try_emplace(own.digests[image], number).first->second);
    }
  }
  return groups.firsts();
}

std::vector<int64_t> with_declared_groups(const std::vector<ImageSet>& sets,
                                          std::span<const Subjects> subjects,
                                          std::vector<int64_t> firsts) {
  DisjointSets groups(std::move(firsts));
  std::unordered_map<std::string_view, int64_t> first_named;
  std::unordered_map<uint64_t, int64_t> first_of_subject;
  for (int64_t number = 0; const ImageSet& set : sets) {
    for (int64_t image = 0; image < set.size(); ++image, ++number) {
      if (const std::string_view name = set.group(image); !name.empty())
        groups.join(number, first_named.try_emplace(name, number).first->second);
      for (const uint64_t subject : {subjects[number].patient, subjects[number].study}) {
        if (subject != 0)
          groups.join(number, first_of_subject.try_emplace(subject, number).first->second);
      }
    }
  }
  return groups.firsts();
}

std::vector<uint64_t> file_digests(const ImageSet& images) {
  const std::vector<int64_t> firsts = firsts_of_files(images);
  std::vector<uint64_t> digests = digests_of(images, distinct(firsts), Depth::whole);
  for (int64_t image = 0; image < images.size(); ++image) digests[image] = digests[firsts[image]];
  return digests;
}

}  // namespace swav::dataset
