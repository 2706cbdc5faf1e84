#include "loader/options.h"

namespace swav::loader {

void read(config::Section section, DataOptions& options) {
  section.read("path", options.path, "A folder of images, a list of paths, or a folder of shards")
      .harmless();
  section
      .read("workers", options.workers, "Threads that load images on each rank",
            config::between(0, 1024))
      .harmless();
  section
      .read("cache_gb", options.cache_gb, "Gigabytes of decoded images that each rank may keep",
            config::between(0, 1e6))
      .harmless();
  section
      .read("max_broken", options.max_broken,
            "The run stops once more than this share of the images has proved broken",
            config::probability)
      .harmless();
  if (!options.path) {
    section.reject("path", "is required: name a folder of images, a list of paths or shards");
  }
}

}  // namespace swav::loader
