#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include <ATen/core/Tensor.h>

namespace swav::formats {

// The most tensors that a file may hold, and the most bytes that may describe them.
constexpr size_t max_tensors = 50'000;
constexpr size_t max_header_bytes = 16 << 20;
constexpr size_t max_dimensions = 16;

// An element type, with its names in safetensors and PyTorch files.
struct ElementType {
  at::ScalarType type;
  std::string_view dtype;
  std::string_view storage;
};

inline constexpr auto element_types = std::to_array<ElementType>({
    {at::kDouble, "F64", "DoubleStorage"},
    {at::kFloat, "F32", "FloatStorage"},
    {at::kHalf, "F16", "HalfStorage"},
    {at::kBFloat16, "BF16", "BFloat16Storage"},
    {at::kLong, "I64", "LongStorage"},
    {at::kInt, "I32", "IntStorage"},
    {at::kShort, "I16", "ShortStorage"},
    {at::kChar, "I8", "CharStorage"},
    {at::kByte, "U8", "ByteStorage"},
    {at::kBool, "BOOL", "BoolStorage"},
});

using Tensors = std::map<std::string, at::Tensor, std::less<>>;
using Metadata = std::map<std::string, std::string, std::less<>>;

// A row-major CPU copy that shares nothing with `tensor`.
at::Tensor compact_copy(const at::Tensor& tensor);

// The memory of a row-major CPU tensor.
std::span<char> memory_of(const at::Tensor& tensor);
std::string_view bytes_of(const at::Tensor& tensor);

// Whether a CPU tensor is free of NaN and infinity.
bool is_finite(const at::Tensor& tensor);

// The bytes that a shape from a file needs. Throws InputError if no tensor can have that shape.
uint64_t size_in_bytes(at::ScalarType type, at::IntArrayRef shape, std::string_view name);

std::string format_shape(at::IntArrayRef shape);  // [64, 3, 7, 7]

}  // namespace swav::formats
