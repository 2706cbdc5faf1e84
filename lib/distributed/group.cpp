#include "distributed/group.h"

#include <ATen/ops/from_blob.h>

namespace swav::dist {

std::string text_of_rank(const Group& group, int source, std::string_view own) {
  auto length = std::ssize(own);
  group.broadcast(at::from_blob(&length, {1}, at::kLong), source);
  std::string text(own);
  text.resize(length);
  if (length > 0) group.broadcast(at::from_blob(text.data(), {length}, at::kByte), source);
  return text;
}

}  // namespace swav::dist
