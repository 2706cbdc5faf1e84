#include "formats/tensors.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include <ATen/ops/empty.h>
#include <fmt/ranges.h>

#include "base/error.h"

namespace swav::formats {
namespace {

// NaN and infinity are the values whose exponent bits are all set. Unlike at::isfinite, this needs
// no temporary and starts no thread pool beside the one that is training.
template <typename Bits>
bool no_full_exponent(std::string_view bytes, Bits exponent) {
  bool found = false;
  for (size_t at = 0; at < bytes.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, &bytes[at], sizeof(Bits));
    found |= (bits & exponent) == exponent;
  }
  return !found;
}

}  // namespace

at::Tensor compact_copy(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), tensor.scalar_type()).copy_(tensor.detach());
}

std::span<char> memory_of(const at::Tensor& tensor) {
  TORCH_INTERNAL_ASSERT(tensor.is_cpu() && tensor.is_contiguous());
  return {static_cast<char*>(tensor.data_ptr()), tensor.nbytes()};
}

std::string_view bytes_of(const at::Tensor& tensor) {
  const std::span<char> memory = memory_of(tensor);
  return {memory.data(), memory.size()};
}

bool is_finite(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.contiguous();
  switch (tensor.scalar_type()) {
    case at::kDouble:
      return no_full_exponent<uint64_t>(bytes_of(dense), 0x7ff0'0000'0000'0000);
    case at::kFloat:
      return no_full_exponent<uint32_t>(bytes_of(dense), 0x7f80'0000);
    case at::kHalf:
      return no_full_exponent<uint16_t>(bytes_of(dense), 0x7c00);
    case at::kBFloat16:
      return no_full_exponent<uint16_t>(bytes_of(dense), 0x7f80);
    default:
      return true;
  }
}

uint64_t size_in_bytes(at::ScalarType type, at::IntArrayRef shape, std::string_view name) {
  if (shape.size() > max_dimensions)
    throw InputError("{} has more than the limit of {} dimensions", name, max_dimensions);
  auto bytes = static_cast<int64_t>(at::elementSize(type));
  for (const int64_t size : shape) {
    // An empty tensor's strides must not overflow either.
    if (size < 0 || size > std::numeric_limits<int64_t>::max() / bytes)
      throw InputError("{} has the impossible shape {}", name, format_shape(shape));
    bytes *= std::max<int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

std::string format_shape(at::IntArrayRef shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

}  // namespace swav::formats
