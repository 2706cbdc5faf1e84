#pragma once

#include <span>
#include <unordered_map>

#include "dataset/image_set.h"

// The patients and studies that DICOM files are of.
namespace swav::dataset {

// As in image::Volume, so no output may show them.
struct Subjects {
  uint64_t patient = 0;
  uint64_t study = 0;

  bool is_known() const { return patient != 0 || study != 0; }
};

// For each image of the sets, one after the other. A listing takes most files' names at their word,
// and this does not.
std::vector<Subjects> read_subjects(std::span<const ImageSet> sets);

// One patient ID for several studies, as after anonymising, says nothing. Returns whether it was
// so.
bool forget_shared_patient(std::span<Subjects> subjects);

// Says where the headers cannot keep a patient's images together.
void note_missing_subjects(const std::unordered_map<int64_t, image::Volume>& volumes,
                           std::vector<std::string>& notes);

// Stands for a patient or a study in a model's file. It is a hash with a secret key of the user's,
// so nobody else can test a guess against it.
uint64_t pseudonym_of(uint64_t subject);

}  // namespace swav::dataset
