#pragma once

#include "image/image.h"

namespace swav::image {

// The box around what stands out from a plain background, if that is a small part of the image.
// Otherwise all of the image.
Window content_of(const Image& image);

}  // namespace swav::image
