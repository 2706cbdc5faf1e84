#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dataset/image_set.h"
#include "distributed/world.h"
#include "eval/groups/shots.h"

// Which images belong together, and so what a held-out set has in common with training. Every score
// goes through here.
namespace swav::eval {

// Each has a number for every image of the sets, one after the other: the first that it is with.
struct Groups {
  std::vector<int64_t> certain;  // copies of a file, tiles of a scene, and declared groups
  std::vector<int64_t> objects;  // the first two, repeated shots and edited copies
  std::vector<int64_t> firsts;   // all of these
  std::vector<Match> shots;
};

// When to look for repeated shots, which takes a pass over all the images.
enum class Search {
  if_cheap,  // unless they are very many, or every set has a `group` column, which then decides
  always,
};

// By this process alone. `features` are as for find_shots(). It says what it finds.
Groups find_groups(const std::vector<dataset::ImageSet>& sets,
                   const std::optional<Points>& features = {}, Search search = Search::if_cheap);

// Throws InputError if so many images are beyond the limit of Search::always.
void require_searchable(int64_t images);

// In the functions that take a world, rank 0 does the work and all ranks get the result.

std::vector<int64_t> groups_of(const dataset::ImageSet& images, const dist::World& world);

// The images of `held_out` that belong with none of `training`.
std::vector<int64_t> unseen_in(const dataset::ImageSet& held_out, const dataset::ImageSet& training,
                               const dist::World& world);

// What a model's file keeps of its training images: a hash of each file, and a pseudonym of each
// patient, or failing that of the study, as text. Either kind is left out if a file's header has no
// room for all of them.
std::string record_of(const std::vector<dataset::ImageSet>& training);

// Notes in the user's cache where the images of a record are. A model's file is shared, so it holds
// no paths.
void remember_source(const std::string& record, const dataset::ImageSet& training);

// The images of `held_out` whose files and patients are not in such a record, and which belong with
// none of its images that are still in the remembered source. With `warns`, it says if none is.
std::vector<int64_t> unseen_in(const dataset::ImageSet& held_out, const std::string& record,
                               bool warns, const dist::World& world);

}  // namespace swav::eval
