#include "dataset/subjects.h"

#include <array>
#include <set>

#include <fcntl.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "base/error.h"
#include "base/log.h"
#include "dataset/sources/storage.h"
#include "dataset/volumes.h"
#include "storage/disk_cache.h"

namespace swav::dataset {
namespace {

constexpr int key_bytes = 32;

// Where it cannot be stored, it lasts for this process alone.
std::string key_of_user() {
  std::string fresh(key_bytes, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(fresh.data()), key_bytes) != 1)
    throw Error("OpenSSL gives no random bytes");
  const fs::path file = cache_folder_for("SWAV_PATIENT_KEY", "patient-key");
  std::error_code unwritable;
  fs::create_directories(file.parent_path(), unwritable);
  const FileDescriptor made(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (made >= 0) write_all(made, fresh, file);
  if (std::string stored = storage::read_start(file); stored.size() >= key_bytes) return stored;
  log::warn(
      "cannot keep a key in {}, so a model's patients will not be recognised; delete that file, or "
      "name another in SWAV_PATIENT_KEY",
      file.string());
  return fresh;
}

}  // namespace

std::vector<Subjects> read_subjects(std::span<const ImageSet> sets) {
  std::vector<Subjects> all;
  for (const ImageSet& set : sets) {
    const size_t first = all.size();
    std::vector<int64_t> unknown;
    for (int64_t image = 0; image < set.size(); ++image) {
      all.push_back({set.volume(image).patient, set.volume(image).study});
      const bool is_same_file = image > 0 && set.file_number(image) == set.file_number(image - 1);
      if (!all.back().is_known() && set.slice(image) < 0 && !is_same_file) unknown.push_back(image);
    }
    // The other tiles of a file are with its first in any case.
    for (size_t i = 0; const std::optional<image::Volume>& volume : read_headers(set, unknown)) {
      if (const int64_t image = unknown[i++]; volume)
        all[first + image] = {volume->patient, volume->study};
    }
  }
  return all;
}

bool forget_shared_patient(std::span<Subjects> subjects) {
  std::set<uint64_t> patients = {0};
  std::set<uint64_t> studies = {0};
  for (const auto& [patient, study] : subjects) {
    patients.insert(patient);
    studies.insert(study);
  }
  if (patients.size() != 2 || studies.size() <= 2) return false;
  for (Subjects& one : subjects) one.patient = 0;
  return true;
}

void note_missing_subjects(const std::unordered_map<int64_t, image::Volume>& volumes,
                           std::vector<std::string>& notes) {
  std::vector<Subjects> subjects;
  for (const auto& [entry, volume] : volumes) {
    const Subjects own{volume.patient, volume.study};
    if (volume.slices > 0 && (own.is_known() || !volume.is_sliced)) subjects.push_back(own);
  }
  const bool are_alike = forget_shared_patient(subjects);
  std::set<uint64_t> by_study;
  int64_t unknown = 0;
  for (const Subjects& own : subjects) {
    if (own.patient == 0 && own.study != 0) by_study.insert(own.study);
    unknown += !own.is_known();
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

uint64_t pseudonym_of(uint64_t subject) {
  static const std::string key = key_of_user();
  std::array<uint64_t, 4> digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(&subject), sizeof(subject),
       reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return digest[0];
}

}  // namespace swav::dataset
