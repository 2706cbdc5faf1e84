// Each pixel is the mean of a box of the full picture, which is linear in the coefficients. So each
// is added into a block's few pixels as it is read, while the next code is still being looked up.

#include "image/codecs/jpeg_reduced.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "image/codecs/jpeg_entropy.h"
#include "kernels/context.h"

namespace swav::image::jpeg {
namespace {

using Four = float __attribute__((vector_size(16)));
using FourInts = int32_t __attribute__((vector_size(16)));

// For each luma block in a unit, its 2x2 pixels; at an eighth, only the first.
using Samples = std::array<Four, 4>;

constexpr int coefficients = 64;

// For each place in the zigzag order, that in the block.
constexpr std::array<int, coefficients> zigzag = [] {
  std::array<int, coefficients> order{};
  for (int diagonal = 0, place = 0; diagonal < 15; ++diagonal) {
    for (int i = std::max(diagonal - 7, 0); i <= std::min(diagonal, 7); ++i)
      order[place++] = diagonal % 2 == 1 ? i * 8 + diagonal - i : (diagonal - i) * 8 + i;
  }
  return order;
}();

// [box, frequency]: the mean of each cosine over each of `boxes` equal parts of eight pixels.
std::array<std::array<double, 8>, 4> box_means(int boxes) {
  std::array<std::array<double, 8>, 4> means{};
  for (int pixel = 0; pixel < 8; ++pixel) {
    for (int frequency = 0; frequency < 8; ++frequency) {
      const double wave = frequency == 0
                              ? std::sqrt(0.5)
                              : std::cos((2 * pixel + 1) * frequency * std::numbers::pi / 16);
      means.at(pixel * boxes / 8).at(frequency) += wave * boxes / 16;
    }
  }
  return means;
}

Huffman huffman_of(const JHUFF_TBL& table, bool is_dc) {
  return {std::span(table.bits).subspan<1>(), table.huffval, is_dc};
}

class Component {
 public:
  // Its blocks each cover `across` by `down` luma blocks, of `side` pixels each way.
  Component(const jpeg_decompress_struct& header, int index, int side, int across, int down)
      : dc_(huffman_of(*header.dc_huff_tbl_ptrs[header.comp_info[index].dc_tbl_no], true)),
        ac_(huffman_of(*header.ac_huff_tbl_ptrs[header.comp_info[index].ac_tbl_no], false)),
        pairs_(ac_.pairs()),
        is_small_(across * down == 1) {
    const JQUANT_TBL& steps = *header.quant_tbl_ptrs[header.comp_info[index].quant_tbl_no];
    const auto columns = box_means(across * side);
    const auto rows = box_means(down * side);
    for (int place = 0; place < coefficients; ++place) {
      const int at = zigzag.at(place);
      for (int y = 0; y < down * side; ++y) {
        for (int x = 0; x < across * side; ++x) {
          weights_.at(place).at(y / side * across + x / side)[y % side * 2 + x % side] =
              static_cast<float>(steps.quantval[at] * rows.at(y).at(at / 8) *
                                 columns.at(x).at(at % 8));
        }
      }
    }
  }

  void restart() { level_ = 0; }

  // False at a bad code.
  [[gnu::always_inline]] bool read(BitReader& reader, Four* samples) {
    return is_small_ ? read<1>(reader, samples) : read<4>(reader, samples);
  }

 private:
  template <int Vectors>
  [[gnu::always_inline]] bool read(BitReader& reader, Four* samples) {
    std::array<Four, Vectors> sums{};
    int place = 0;
    const auto add = [&](float value) {
#pragma GCC unroll 4
      for (int i = 0; i < Vectors; ++i) sums[i] += value * weights_[place][i];
    };
    const auto add_next = [&]() __attribute__((always_inline)) {
      // The chroma tables, which have few coefficients, would only crowd the cache.
      if constexpr (Vectors == 1) {
        const Huffman::Pair& pair = pairs_[reader.peek() >> (64 - Huffman::short_length)];
        // The last coefficient needs no end after it, so what follows that is of another block.
        if (pair.total > 0 && place < coefficients - 1 - pair.advances[0] % Huffman::end_of_block)
            [[likely]] {
          reader.skip(pair.total);
          place += pair.advances[0];
          add(pair.values[0]);
          place += pair.advances[1];
          add(pair.values[1]);
          return place < coefficients - 1;
        }
      }
      const Huffman::Symbol symbol = ac_.read(reader);
      place += symbol.advance;
      add(static_cast<float>(symbol.value));
      return place < coefficients - 1;
    };
    reader.refill();
    const Huffman::Symbol first = dc_.read(reader);
    level_ += first.value;
    add(static_cast<float>(level_));
    while (add_next()) {
      reader.refill();
      if (!add_next()) break;
    }
#pragma GCC unroll 4
    for (int i = 0; i < Vectors; ++i) samples[i] = sums[i];
    return place < Huffman::bad_code && first.advance != Huffman::bad_code;
  }

  Huffman dc_;
  Huffman ac_;
  Huffman::Pairs pairs_;
  bool is_small_;
  std::array<Samples, coefficients + Huffman::bad_code> weights_{};  // zero past the block's end
  int64_t level_ = 0;
};

bool is_ordinary(const jpeg_decompress_struct& header) {
  if (header.progressive_mode || header.arith_code || header.data_precision != 8 ||
      header.jpeg_color_space != JCS_YCbCr || header.num_components != 3 ||
      header.comps_in_scan != 3 || header.Ss != 0 || header.Se != coefficients - 1) {
    return false;
  }
  const auto has = [](const auto& tables, int number) {
    return number >= 0 && number < std::ssize(tables) && tables[number];
  };
  for (int i = 0; i < 3; ++i) {
    const jpeg_component_info& info = header.comp_info[i];
    if (header.cur_comp_info[i] != &info ||
        std::max(info.h_samp_factor, info.v_samp_factor) > (i == 0 ? 2 : 1) ||
        !has(header.quant_tbl_ptrs, info.quant_tbl_no) ||
        !has(header.dc_huff_tbl_ptrs, info.dc_tbl_no) ||
        !has(header.ac_huff_tbl_ptrs, info.ac_tbl_no)) {
      return false;
    }
  }
  return true;
}

Four clamp(Four values, float low, float high) {
  values = values > low ? values : low;
  return values < high ? values : high;
}

// An MCU: one block of each chroma, and the luma blocks that cover the same pixels.
class Unit {
 public:
  Unit(const jpeg_decompress_struct& header, int reduction)
      : side_(8 / reduction),
        across_(header.max_h_samp_factor),
        down_(header.max_v_samp_factor),
        components_{Component(header, 0, side_, 1, 1), Component(header, 1, side_, across_, down_),
                    Component(header, 2, side_, across_, down_)} {}

  int width() const { return side_ * across_; }
  int height() const { return side_ * down_; }

  void restart() {
    for (Component& component : components_) component.restart();
  }

  // False at a bad code, or past `end`.
  bool read(BitReader& shared, const uint8_t* end) {
    BitReader reader = shared;  // A local copy stays in registers.
    for (int block = 0; block < across_ * down_; ++block) {
      if (!components_[0].read(reader, &samples_[0][block]) || reader.position() > end)
        return false;
    }
    for (int colour = 1; colour <= 2; ++colour) {
      if (!components_[colour].read(reader, samples_[colour].data()) || reader.position() > end)
        return false;
    }
    shared = reader;
    return true;
  }

  void draw(int left, int top, Image& out) const {
    const int64_t width = out.width;
    uint8_t* corner = &out.pixels[(top * width + left) * 3];
    const int columns = std::min(this->width(), out.width - left);
    const int rows = std::min(height(), out.height - top);
    const int side = side_;
    for (int y = 0, block = 0; y < rows; y += side, block = across_) {
      for (int x = 0; x < columns; x += side, ++block) {
        const FourInts pixels = colours_of(block);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
          if (i > 0 && (side == 1 || x + i % 2 >= columns || y + i / 2 >= rows)) continue;
          const int32_t pixel = pixels[i];
          std::memcpy(corner + ((y + i / 2) * width + x + i % 2) * 3, &pixel, 3);
        }
      }
    }
  }

 private:
  // Red, green and blue from the lowest byte up.
  FourInts colours_of(int block) const {
    const Four grey = clamp(samples_[0][block], -128, 127) + 128.5F;
    const Four blue = clamp(samples_[1][block], -128, 127);
    const Four red = clamp(samples_[2][block], -128, 127);
    const auto byte = [](Four value) {
      return __builtin_convertvector(clamp(value, 0, 255), FourInts);
    };
    return byte(grey + 1.402F * red) | byte(grey - 0.344136F * blue - 0.714136F * red) << 8 |
           byte(grey + 1.772F * blue) << 16;
  }

  int side_;    // of a luma block, in reduced pixels
  int across_;  // such blocks
  int down_;
  std::array<Component, 3> components_;
  std::array<Samples, 3> samples_{};
};

}  // namespace

bool decode_reduced(const jpeg_decompress_struct& header, int reduction, Image& out) {
  if (reduction < 4 || std::endian::native != std::endian::little || !is_ordinary(header))
    return false;
  const std::optional<Scan> scan = unstuff(
      {reinterpret_cast<const char*>(header.src->next_input_byte), header.src->bytes_in_buffer});
  if (!scan) return false;

  using kernels::divide_up;
  out.reshape(divide_up(header.image_width, reduction), divide_up(header.image_height, reduction));
  Unit unit(header, reduction);
  const int across = divide_up(out.width, unit.width());
  const int64_t units = across * divide_up(out.height, unit.height());
  const int64_t interval = header.restart_interval > 0 ? header.restart_interval : units;
  if (std::ssize(scan->ends) != divide_up(units, interval)) return false;

  const uint8_t* start = scan->bytes.data();
  for (int64_t first = 0; first < units; first += interval) {
    const uint8_t* end = scan->bytes.data() + scan->ends[first / interval];
    BitReader reader(std::exchange(start, end));
    unit.restart();
    for (int i = first; i < std::min(first + interval, units); ++i) {
      if (!unit.read(reader, end)) return false;
      unit.draw(i % across * unit.width(), i / across * unit.height(), out);
    }
    if (reader.position() != end) return false;
  }
  return true;
}

}  // namespace swav::image::jpeg
