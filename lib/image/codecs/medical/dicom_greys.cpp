#include "image/codecs/medical/dicom_greys.h"

#include <algorithm>
#include <cmath>

namespace swav::image::dicom {

Greys::Greys(const Elements& elements, SampleType type, bool is_inverted)
    : elements_(elements),
      of_frames_(elements.items(frame_groups)),
      is_signed_(type.kind == SampleKind::signed_integer),
      is_inverted_(is_inverted),
      bits_(std::clamp(elements.word(bits_stored).value_or(64), 1, type.bits)),
      has_spare_bits_(type.kind != SampleKind::floating && type.bits <= 16 && bits_ < type.bits) {}

void Greys::interpret(Raster& frame, size_t number) const {
  if (has_spare_bits_) {
    const int spare = 32 - bits_;
    for (float& value : frame.values) {
      const uint32_t high = static_cast<uint32_t>(static_cast<int32_t>(value)) << spare;
      value = static_cast<float>(is_signed_ ? static_cast<int32_t>(high) >> spare
                                            : static_cast<int32_t>(high >> spare));
    }
  }
  mark_padding(frame);
  // The least and the largest value that could be stored, added up.
  double ends = is_signed_ ? -1 : std::exp2(bits_) - 1;
  if (const std::vector<Elements> tables = elements_.items(modality_lut); !tables.empty()) {
    look_up(tables.front(), frame);
    ends = std::exp2(std::min(tables.front().word(lut_descriptor, 2).value_or(16), 16)) - 1;
  } else {
    frame.scale_all(scale_of(number));
  }
  if (!is_inverted_) return;
  for (float& value : frame.values) value = static_cast<float>(ends - value);
  if (frame.no_data) frame.no_data = static_cast<float>(ends - *frame.no_data);
}

float Greys::stored(int word) const {
  return static_cast<float>(is_signed_ ? static_cast<int16_t>(word) : word);
}

void Greys::mark_padding(Raster& frame) const {
  const std::optional<int> padding = elements_.word(padding_value);
  if (!padding) return;
  const float marked = stored(*padding);
  const float limit = stored(elements_.word(padding_limit).value_or(*padding));
  frame.no_data = marked;
  if (limit == marked) return;
  for (float& value : frame.values)
    value = (value - marked) * (value - limit) <= 0 ? marked : value;
}

void Greys::look_up(const Elements& table, Raster& frame) const {
  const int length = table.word(lut_descriptor).value_or(0);
  std::vector<float> outputs(length == 0 ? 1 << 16 : length);
  const std::string_view data = table.bytes(lut_data);
  if (data.size() < outputs.size())
    throw BrokenImage("damaged DICOM file: its modality LUT is cut short");
  const int size = data.size() < 2 * outputs.size() ? 1 : 2;
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = static_cast<float>(number_at(data, i * size, size, std::endian::native));
  const float first = stored(table.word(lut_descriptor, 1).value_or(0));
  const auto last = static_cast<float>(outputs.size() - 1);
  for (float& value : frame.values) {
    value = value == frame.no_data || std::isnan(value)
                ? NAN
                : outputs[static_cast<size_t>(std::clamp(value - first, 0.0F, last))];
  }
  frame.depth = "float32";
  frame.no_data.reset();
}

// An enhanced file has it for each frame, or once for all.
Scale Greys::scale_of(size_t number) const {
  std::vector<Elements> places;
  if (number < of_frames_.size()) places = of_frames_[number].items(value_transformation);
  for (const Elements& shared : elements_.items(shared_groups)) {
    if (places.empty()) places = shared.items(value_transformation);
  }
  const Elements& place = places.empty() ? elements_ : places.front();
  const double slope = place.number(rescale_slope).value_or(1);
  return {slope == 0 ? 1 : slope, place.number(rescale_intercept).value_or(0)};
}

}  // namespace swav::image::dicom
