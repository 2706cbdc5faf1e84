#include "eval/groups/overlap.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "base/disjoint_sets.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
#include "dataset/related.h"
#include "storage/cache_note.h"

namespace swav::eval {
namespace {

constexpr int64_t most_searched_unasked = 20'000;
constexpr int64_t most_searched = 200'000;  // They take 4 GB.
// More images than this with the same detail show a design, such as a printed label, and no object.
constexpr int64_t most_shots_of_an_object = 64;

constexpr size_t most_recorded = 100'000;
constexpr size_t digest_length = 16;  // in hexadecimal
constexpr uint64_t key_mark = 0;  // A record with its pseudonym has patients under this user's key.

// `find` gives a number for each image.
std::vector<int64_t> from_lead(const dataset::ImageSet& images, const dist::World& world,
                               const std::function<std::vector<int64_t>()>& find) {
  std::vector<int64_t> numbers(images.size());
  world.on_lead([&] { numbers = find(); });
  return world.agree(std::move(numbers));
}

std::vector<int64_t> places_of_ones(const std::vector<int64_t>& flags) {
  std::vector<int64_t> places;
  for (int64_t place = 0; place < std::ssize(flags); ++place) {
    if (flags[place] != 0) places.push_back(place);
  }
  return places;
}

std::string digest_text(uint64_t digest) { return fmt::format("{:0{}x}", digest, digest_length); }

bool declares_groups(const dataset::ImageSet& set) {
  for (int64_t image = 0; image < set.size(); ++image) {
    if (!set.group(image).empty()) return true;
  }
  return false;
}

bool is_worth_searching(const std::vector<dataset::ImageSet>& sets, int64_t total) {
  if (std::ranges::all_of(sets, declares_groups)) return false;
  if (total <= most_searched_unasked) return true;
  log::info(
      "copies are kept together, but repeated shots are looked for only among up to {} images; "
      "`swav-train split` finds them among more",
      with_commas(most_searched_unasked));
  return false;
}

// Different patients' scans share their air and the scanner's table, so headers alone group those.
std::vector<bool> find_scans(const std::vector<dataset::ImageSet>& sets,
                             std::span<const dataset::Subjects> subjects) {
  std::vector<bool> are_scans;
  for (const dataset::ImageSet& set : sets) {
    for (int64_t image = 0; image < set.size(); ++image)
      are_scans.push_back(set.slice(image) >= 0 || subjects[are_scans.size()].is_known());
  }
  return are_scans;
}

void drop_designs(std::vector<Match>& shots, int64_t total) {
  DisjointSets sets(total);
  for (const Match& match : shots) sets.join(match.one, match.other);
  std::vector<int64_t> sizes(total);
  for (int64_t image = 0; image < total; ++image) ++sizes[sets.find(image)];
  const int64_t largest = std::ranges::max(sizes);
  if (largest <= most_shots_of_an_object) return;
  log::warn(
      "as many as {} images share their fine detail, which is taken for a design and not for one "
      "object; if they are frames of a video, say so in a `group` column",
      with_commas(largest));
  std::erase_if(shots, [&](const Match& match) {
    return sizes[sets.find(match.one)] > most_shots_of_an_object;
  });
}

// 1 for each image of `held_out` that belongs with none of `training`.
std::vector<int64_t> flag_unrelated(const dataset::ImageSet& held_out,
                                    const dataset::ImageSet& training) {
  std::vector<int64_t> firsts = find_groups({training, held_out}).firsts;
  firsts.erase(firsts.begin(), firsts.begin() + training.size());
  for (int64_t& first : firsts) first = first >= training.size();
  return firsts;
}

CacheNote source_note(const std::string& record) { return {"sources", hash(record)}; }

// Those of the record's source whose files it has. A folder or a table may have changed since.
std::optional<dataset::ImageSet> recall_images(const std::string& record,
                                               const std::predicate<uint64_t> auto& has) try {
  const dataset::ImageSet all = dataset::ImageSet::open(source_note(record).read());
  std::vector<int64_t> are_known;
  for (const uint64_t digest : dataset::file_digests(all)) are_known.push_back(has(digest));
  const std::vector<int64_t> known = places_of_ones(are_known);
  if (known.empty()) return std::nullopt;
  return all.subset(known);
} catch (const InputError&) {
  return std::nullopt;
} catch (const Outage&) {
  return std::nullopt;
}

}  // namespace

Groups find_groups(const std::vector<dataset::ImageSet>& sets,
                   const std::optional<Points>& features, Search search) {
  DisjointSets objects(dataset::find_same_files(sets));
  std::vector<dataset::Subjects> subjects = dataset::read_subjects(sets);
  dataset::forget_shared_patient(subjects);
  Groups groups{.certain = dataset::with_declared_groups(sets, subjects, objects.firsts())};
  const int64_t total = std::ssize(groups.certain);
  const std::vector<bool> are_scans = find_scans(sets, subjects);
  if (std::ranges::count(are_scans, false) > 0 &&
      (search == Search::always || is_worth_searching(sets, total))) {
    groups.shots = find_shots(sets, features);
    std::erase_if(groups.shots, [&](const Match& match) {
      return are_scans[match.one] && are_scans[match.other];
    });
    drop_designs(groups.shots, total);
  }
  for (const Match& match : groups.shots) objects.join(match.one, match.other);
  groups.objects = objects.firsts();
  groups.firsts = dataset::with_declared_groups(sets, subjects, groups.objects);
  int64_t count = 0;
  for (int64_t image = 0; image < total; ++image) count += groups.firsts[image] == image;
  if (count < total) {
    log::info(
        "{} form {} of copies, repeated shots, parts of a file, a patient's images or a table's "
        "`group`",
        count_of(total, "image"), count_of(count, "group"));
  }
  return groups;
}

void require_searchable(int64_t images) {
  if (images <= most_searched) return;
  throw InputError(
      "repeated shots can be looked for among up to {} images, and these are {}; give a part of "
      "them at a time",
      with_commas(most_searched), with_commas(images));
}

std::vector<int64_t> groups_of(const dataset::ImageSet& images, const dist::World& world) {
  return from_lead(images, world, [&] { return find_groups({images}).firsts; });
}

std::vector<int64_t> unseen_in(const dataset::ImageSet& held_out, const dataset::ImageSet& training,
                               const dist::World& world) {
  return places_of_ones(
      from_lead(held_out, world, [&] { return flag_unrelated(held_out, training); }));
}

std::string record_of(const std::vector<dataset::ImageSet>& training) {
  std::set<uint64_t> sorted;
  for (const dataset::ImageSet& set : training) {
    for (const uint64_t digest : dataset::file_digests(set)) {
      if (digest != 0 && sorted.size() <= most_recorded) sorted.insert(digest);
    }
  }
  if (sorted.size() > most_recorded) sorted.clear();

  std::vector<dataset::Subjects> subjects = dataset::read_subjects(training);
  dataset::forget_shared_patient(subjects);
  std::set<uint64_t> patients = {key_mark};
  for (const auto& [patient, study] : subjects) patients.insert(patient != 0 ? patient : study);
  if (patients.size() > 1 && patients.size() <= most_recorded) {
    for (const uint64_t patient : patients) sorted.insert(dataset::pseudonym_of(patient));
  }
  return fmt::to_string(fmt::join(sorted | std::views::transform(digest_text), ""));
}

void remember_source(const std::string& record, const dataset::ImageSet& training) try {
  source_note(record).write(absolute_path(training.source()).native());
} catch (const Error& error) {
  log::info("eval will not find these training images: {}", error.what());
}

std::vector<int64_t> unseen_in(const dataset::ImageSet& held_out, const std::string& record,
                               bool warns, const dist::World& world) {
  return places_of_ones(from_lead(held_out, world, [&] {
    std::set<std::string_view> known;
    for (size_t at = 0; at < record.size(); at += digest_length)
      known.insert(std::string_view(record).substr(at, digest_length));
    const auto has = [&](uint64_t digest) { return known.contains(digest_text(digest)); };
    const auto has_subject = [&](uint64_t subject) {
      return subject != 0 && has(dataset::pseudonym_of(subject));
    };
    const std::vector<dataset::Subjects> subjects = dataset::read_subjects({&held_out, 1});
    const std::optional<dataset::ImageSet> training = recall_images(record, has);
    if (!training && std::ranges::any_of(subjects, &dataset::Subjects::is_known) &&
        !has(dataset::pseudonym_of(key_mark))) {
      log::warn(
          "this model has no patients under your key, so these cannot be compared with its own; if "
          "they may overlap, give its training images as --train, or its key in SWAV_PATIENT_KEY");
    }
    std::vector<int64_t> are_unseen(held_out.size(), 1);
    if (training) {
      are_unseen = flag_unrelated(held_out, training->read_as(held_out.reading()));
    } else if (warns) {
      log::warn(
          "the images that this model was fitted on are not at hand, so only exact copies of them "
          "are left out; `swav-train curate --against` finds other shots and edited copies");
    }
    for (int64_t image = 0; const uint64_t digest : dataset::file_digests(held_out)) {
      const auto [patient, study] = subjects[image];
      if (has(digest) || has_subject(patient) || has_subject(study)) are_unseen[image] = 0;
      ++image;
    }
    return are_unseen;
  }));
}

}  // namespace swav::eval
