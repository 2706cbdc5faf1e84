#include <algorithm>
#include <mutex>

#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

cv::Mat view_of(const Image& image) {
  return {image.height, image.width, CV_8UC3, const_cast<uint8_t*>(image.pixels.data())};
}

cv::Mat decode_or_empty(std::string_view bytes, int mode) try {
  return cv::imdecode(
      {reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())},
      mode | cv::IMREAD_IGNORE_ORIENTATION);
} catch (const cv::Exception& error) {
  if (error.code == cv::Error::StsNoMem) throw std::bad_alloc();
  return {};
}

void keep_alpha(const cv::Mat& stored, std::vector<uint8_t>& alpha) {
  cv::Mat plane;
  cv::extractChannel(stored, plane, stored.channels() - 1);
  alpha.resize(plane.total());
  if (plane.depth() == CV_8U) {
    std::copy_n(plane.data, alpha.size(), alpha.data());
  } else {
    to_8_bits_alone({plane.ptr<uint16_t>(), alpha.size()}, alpha.data());
  }
}

// Blue, green and red of 8 bits, with or without a fourth channel. Empty if the file is refused.
cv::Mat decode_colours(std::string_view bytes, const Header& header, std::vector<uint8_t>& alpha) {
  if (header.may_have_alpha) {
    cv::Mat stored = decode_or_empty(bytes, cv::IMREAD_UNCHANGED);
    if (stored.empty()) return stored;
    if (stored.channels() == 4) keep_alpha(stored, alpha);
    if (stored.depth() == CV_8U && stored.channels() >= 3) return stored;
  }
  return decode_or_empty(bytes, cv::IMREAD_COLOR);
}

cv::Mat decode_planes(std::string_view bytes, const Header& header, std::vector<uint8_t>& alpha) {
  cv::Mat stored = decode_or_empty(header.extract_plane(bytes, Plane::colour), cv::IMREAD_COLOR);
  alpha.clear();
  if (header.may_have_alpha && !stored.empty()) {
    const cv::Mat plane =
        decode_or_empty(header.extract_plane(bytes, Plane::alpha), cv::IMREAD_GRAYSCALE);
    if (plane.size() == stored.size()) keep_alpha(plane, alpha);
  }
  return stored;
}

}  // namespace

void silence_opencv() {
  static std::once_flag once;
  std::call_once(once, [] {
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    cv::setNumThreads(0);
  });
}

Extras decode_with_opencv(const Request& in, Decoded& out) {
  silence_opencv();
  const Format& format = *format_of_content(in.bytes);
  const Header header = format.read_header(in.bytes);
  check_size(header.width, header.height);
  Extras extras{.orientation = header.orientation,
                .noise = header.noise,
                .omitted = {.has_more_frames = header.has_more_frames}};
  cv::Mat stored = decode_colours(in.bytes, header, extras.alpha);
  if (stored.empty() && header.extract_plane)
    stored = decode_planes(in.bytes, header, extras.alpha);
  if (stored.empty() && !cv::haveImageWriter(fmt::format(".{}", format.name)))
    throw BrokenImage("this build's OpenCV has no {} codec; convert the file to PNG", format.name);
  if (stored.empty()) throw BrokenImage("damaged or unusual {}", format.name);
  if (header.ignores_zero_alpha && std::ranges::none_of(extras.alpha, std::identity()))
    extras.alpha.clear();
  out.image.reshape(stored.cols, stored.rows);
  stored.convertTo(stored, CV_8U);
  cv::cvtColor(stored, view_of(out.image), cv::COLOR_BGR2RGB);
  for (size_t i = 0; i < extras.alpha.size() && !header.clear_colour.empty(); ++i) {
    if (extras.alpha[i] == 0) std::ranges::copy(header.clear_colour, &out.image.pixels[3 * i]);
  }
  return extras;
}

void make_upright(Image& image, int orientation) {
  if (orientation <= 1 || orientation > 8) return;
  silence_opencv();
  if (orientation >= 5) {
    Image transposed;
    transposed.reshape(image.height, image.width);
    cv::transpose(view_of(image), view_of(transposed));
    image = std::move(transposed);
  }
  constexpr int left_to_right = 1;
  constexpr int both_ways = -1;
  constexpr int top_to_bottom = 0;
  constexpr int flips[] = {left_to_right, both_ways, top_to_bottom};
  if (orientation != 5) cv::flip(view_of(image), view_of(image), flips[(orientation - 2) % 4]);
}

std::string encode(const Image& image, std::string_view extension) {
  silence_opencv();
  cv::Mat bgr;
  cv::cvtColor(view_of(image), bgr, cv::COLOR_RGB2BGR);
  std::vector<uint8_t> bytes;
  if (!cv::imencode(std::string(extension), bgr, bytes)) {
    throw Error("cannot encode {} x {} pixels as {}", image.width, image.height, extension);
  }
  return {bytes.begin(), bytes.end()};
}

}  // namespace swav::image
