#include "model/options.h"

#include <catch2/catch_test_macros.hpp>

namespace swav::model {

TEST_CASE("a batch norm group has the same images on 8 ranks as on 64") {
  const Options paper{.batch_norm_images = 512};
  CHECK(batch_norm_images(paper, 512, 8) == 512);
  CHECK(batch_norm_images(paper, 64, 64) == 512);
  CHECK(batch_norm_images(paper, 4096, 1) == 512);
  CHECK(batch_norm_images(paper, 32, 2) == 64);  // micro-batches that are smaller than a group
  CHECK(batch_norm_images({}, 64, 4) == 256);
  CHECK(batch_norm_images({.sync_batch_norm = false}, 64, 4) == 64);
}

TEST_CASE("one rank cuts its batch into the groups") {
  const ops::Sharing sharing = share_statistics({.batch_norm_images = 4}, 12, dist::World());
  CHECK(sharing.slices == 3);
  CHECK(sharing.slices_per_group == 1);
}

}  // namespace swav::model
