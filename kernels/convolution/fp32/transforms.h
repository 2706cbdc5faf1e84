#pragma once

#include <array>
#include <cstddef>
#include <numbers>

// The matrices of Winograd's F(4x4, 3x3): Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks", 2016. Its points are 0, ±a, ±b and infinity, which round less than the paper's.
namespace swav::kernels::fp32 {

template <size_t Rows, size_t Columns>
using Matrix = std::array<std::array<float, Columns>, Rows>;

template <size_t Rows, size_t Columns>
constexpr Matrix<Columns, Rows> transposed(const Matrix<Rows, Columns>& matrix) {
  Matrix<Columns, Rows> result{};
  for (size_t i = 0; i < Rows * Columns; ++i)
    result[i % Columns][i / Columns] = matrix[i / Columns][i % Columns];
  return result;
}

constexpr float b = std::numbers::sqrt2_v<float>;
constexpr float a = b / 2;

// Bᵀ
constexpr Matrix<6, 6> of_input = {{{1, 0, -2.5, 0, 1, 0},
                                    {0, -b, -2, a, 1, 0},
                                    {0, b, -2, -a, 1, 0},
                                    {0, -a, -0.5, b, 1, 0},
                                    {0, a, -0.5, -b, 1, 0},
                                    {0, 1, 0, -2.5, 0, 1}}};
// G
constexpr Matrix<6, 3> of_filter = {{{1, 0, 0},
                                     {-2.0F / 3, -b / 3, -1.0F / 3},
                                     {-2.0F / 3, b / 3, -1.0F / 3},
                                     {1.0F / 6, b / 6, 1.0F / 3},
                                     {1.0F / 6, -b / 6, 1.0F / 3},
                                     {0, 0, 1}}};
// Aᵀ
constexpr Matrix<4, 6> to_output = {{{1, 1, 1, 1, 1, 0},
                                     {0, a, -a, b, -b, 0},
                                     {0, 0.5, 0.5, 2, 2, 0},
                                     {0, a / 2, -a / 2, 2 * b, -2 * b, 1}}};
constexpr auto of_output_gradient = transposed(to_output);
constexpr auto to_filter_gradient = transposed(of_filter);

}  // namespace swav::kernels::fp32
