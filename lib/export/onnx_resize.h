#pragma once

#include "export/export.h"
#include "export/onnx_value.h"

// Resizing as products with matrices that the graph computes. ONNX's own Resize has no antialiasing
// in operator set 17, and no averaging by area in any.
namespace swav::commands {

// From [images, channels, any height, any width] to the input of the network.
OnnxValue preprocess(const OnnxValue& pixels, const model::Preprocessing& preprocessing,
                     const std::optional<image::DenseView>& dense_view);

// A ViT's table of positions.
struct PositionTable {
  OnnxValue values;  // [1, grid x grid, width]
  int64_t grid;
  double offset;
  bool is_antialiased;
};

// As [1, rows x columns, width], for `map`, which is [images, width, rows, columns].
OnnxValue resize_positions(const PositionTable& table, const OnnxValue& map);

}  // namespace swav::commands
