#pragma once

#include <string>

#include "checkpoint/checkpoint.h"
#include "train/job.h"

// Whether a job is the same run as the one that it would continue.
namespace swav::train {

inline const weights::Key<std::string> images_key("images",
                                                  "The number and the hash of a run's images");
inline const weights::Key<std::string> image_sample_key("image_sample",
                                                        "A hash of the contents of some of them");
inline const weights::Key<std::string> hardware_key("hardware",
                                                    "The ranks and the device that it ran on");

// How a checkpoint identifies the names and labels of its images.
std::string image_list_id(const dataset::ImageSet& images);

// A hash of a sample of the image files, taken when the job began.
class ImageSample {
 public:
  explicit ImageSample(const dataset::ImageSet& images);

  const std::string& hash() const { return hash_; }

  // Throws Error if several of the first `most` that could be read no longer can.
  void require_present(size_t most) const;

 private:
  dataset::ImageSet images_;
  std::vector<int64_t> present_;
  std::string hash_;
};

bool has_other_images(const Job& job, const checkpoint::Checkpoint& start);

// These list what has changed. Unless `allow_changes`, they throw InputError if that would make it
// another run.
// `environment` is the metadata that may change freely: `hardware` and `image_sample`.
void check_changes(const Job& job, const checkpoint::Checkpoint& start,
                   const formats::Metadata& environment, bool allow_changes);
void check_changes(const Job& job, const fs::path& config_file, bool allow_changes);

// Whether the run in the output folder still needs images that have become unreadable.
bool has_lost_images(const Settings& settings);

}  // namespace swav::train
