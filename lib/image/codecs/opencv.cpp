#include <mutex>

#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

// Callers have their own threads and their own messages.
void quieten_opencv() {
  static std::once_flag once;
  std::call_once(once, [] {
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    cv::setNumThreads(0);
  });
}

cv::Mat view_of(const Image& image) {
  return {image.height, image.width, CV_8UC3, const_cast<uint8_t*>(image.pixels.data())};
}

cv::Mat decode_or_empty(std::string_view bytes) {
  try {
    return cv::imdecode(
        {reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())},
        cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw std::bad_alloc();
    return {};
  }
}

}  // namespace

int decode_with_opencv(std::string_view bytes, std::string_view format, Image& out) {
  quieten_opencv();
  const Header header = read_header(bytes, format);
  check_size(header.width, header.height);
  const cv::Mat stored = decode_or_empty(bytes);
  if (stored.empty()) throw BrokenImage("damaged or unusual {}", format);
  out.reshape(stored.cols, stored.rows);
  stored.convertTo(view_of(out), CV_8U);
  cv::cvtColor(view_of(out), view_of(out), cv::COLOR_BGR2RGB);
  return header.orientation;
}

void make_upright(Image& image, int orientation) {
  if (orientation <= 1 || orientation > 8) return;
  quieten_opencv();
  if (orientation >= 5) {
    Image turned;
    turned.reshape(image.height, image.width);
    cv::transpose(view_of(image), view_of(turned));
    image = std::move(turned);
  }
  constexpr int left_to_right = 1;
  constexpr int both_ways = -1;
  constexpr int top_to_bottom = 0;
  constexpr int flips[] = {left_to_right, both_ways, top_to_bottom};
  if (orientation != 5) cv::flip(view_of(image), view_of(image), flips[(orientation - 2) % 4]);
}

std::string encode(const Image& image, std::string_view extension) {
  quieten_opencv();
  cv::Mat bgr;
  cv::cvtColor(view_of(image), bgr, cv::COLOR_RGB2BGR);
  std::vector<uint8_t> bytes;
  if (!cv::imencode(std::string(extension), bgr, bytes)) {
    throw Error("cannot encode {} x {} pixels as {}", image.width, image.height, extension);
  }
  return {bytes.begin(), bytes.end()};
}

}  // namespace swav::image
