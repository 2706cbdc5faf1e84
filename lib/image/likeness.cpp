// An alignment is only a guess, from the images' frames or from their keypoints. The pixels decide.

#include "image/likeness.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include <opencv2/calib3d.hpp>
#include <opencv2/features2d.hpp>
#include <opencv2/imgproc.hpp>

#include "image/codecs/codecs.h"

namespace swav::image {

struct Likeness::Side {
  cv::Mat grey;
  cv::Rect content;  // within any plain margins
  std::vector<cv::Point2f> keypoints;
  cv::Mat descriptors;
};

namespace {

using Side = Likeness::Side;
using Alignment = cv::Matx33d;  // from one image's pixels to the other's

constexpr double most_spread_of_margin = 2.5;  // grey levels
constexpr int least_pixels_for_keypoints = 1600;
constexpr double most_enlargement = 2.5;
constexpr int pixels_for_a_keypoint = 128;
constexpr size_t most_matches = 60;
constexpr int least_inliers = 4;

constexpr double compared_side = 96;
constexpr double least_compared_pixels = 900;
constexpr double least_share_of_one = 0.55;  // that the other must cover
constexpr double least_share_of_both = 0.1;
constexpr double least_share_with_detail = 0.35;
// Unrelated photos reach 0.25, and blood cells, which share their outlines, 0.6.
constexpr double least_correlation = 0.7;
// Edits seldom exceed this anywhere, and an object of a tenth of the side nearly always does.
constexpr double most_unexplained = 0.35;

cv::Mat scaled(const cv::Mat& grey, double zoom) {
  cv::Mat result;
  cv::resize(grey, result,
             {std::max(cvRound(grey.cols * zoom), 1), std::max(cvRound(grey.rows * zoom), 1)}, 0, 0,
             zoom < 1 ? cv::INTER_AREA : cv::INTER_CUBIC);
  return result;
}

cv::Rect inside_margins(const cv::Mat& grey) {
  cv::Mat differences;
  cv::absdiff(grey, grey.at<uint8_t>(0, 0), differences);
  const auto extent = [&](int along) {
    cv::Mat means;
    cv::reduce(differences, means, along, cv::REDUCE_AVG, CV_32F);
    return cv::boundingRect(cv::Mat(means > most_spread_of_margin));
  };
  const cv::Rect across = extent(0);
  const cv::Rect down = extent(1);
  const cv::Rect content(across.x, down.y, across.width, down.height);
  return content.empty() ? cv::Rect({}, grey.size()) : content;
}

// A pixel's middle is at integer coordinates, as OpenCV has it.
Alignment between(const cv::Rect2d& from, const cv::Rect2d& to, int quarter_turns = 0) {
  const auto from_square = [](const cv::Rect2d& box) {
    return Alignment(box.width, 0, box.x + (box.width - 1) / 2, 0, box.height,
                     box.y + (box.height - 1) / 2, 0, 0, 1);
  };
  Alignment alignment = from_square(from).inv();
  for (int turn = 0; turn < quarter_turns; ++turn)
    alignment = Alignment(0, -1, 0, 1, 0, 0, 0, 0, 1) * alignment;
  return from_square(to) * alignment;
}

cv::Rect frame_of(const cv::Mat& grey) { return {{}, grey.size()}; }

std::shared_ptr<const Side> side_of(const cv::Mat& grey, const cv::Rect& content) {
  const auto side = std::make_shared<Side>(grey, content);
  if (content.area() < least_pixels_for_keypoints) return side;
  cv::Mat large =
      scaled(grey(content), std::min(Likeness::side / std::sqrt(content.area()), most_enlargement));
  if (std::min(large.cols, large.rows) < 32) return side;
  cv::normalize(large, large, 0, UINT8_MAX, cv::NORM_MINMAX);
  std::vector<cv::KeyPoint> found;
  cv::ORB::create(large.size().area() / pixels_for_a_keypoint, 1.2F, /*nlevels=*/6,
                  /*edgeThreshold=*/15, 0, 2, cv::ORB::HARRIS_SCORE, /*patchSize=*/19,
                  /*fastThreshold=*/5)
      ->detectAndCompute(large, cv::noArray(), found, side->descriptors);
  const Alignment back = between(frame_of(large), content);
  for (const cv::KeyPoint& keypoint : found) {
    const cv::Vec3d place = back * cv::Vec3d(keypoint.pt.x, keypoint.pt.y, 1);
    side->keypoints.emplace_back(place[0], place[1]);
  }
  return side;
}

std::optional<Alignment> align_keypoints(const Side& from, const Side& to) {
  if (std::min(from.descriptors.rows, to.descriptors.rows) < least_inliers) return std::nullopt;
  std::vector<cv::DMatch> matches;
  cv::BFMatcher(cv::NORM_HAMMING).match(from.descriptors, to.descriptors, matches);
  std::ranges::stable_sort(matches, {}, &cv::DMatch::distance);
  std::vector<bool> is_taken(to.keypoints.size());
  std::vector<cv::Point2f> sources;
  std::vector<cv::Point2f> targets;
  for (const cv::DMatch& match : matches) {
    if (is_taken[match.trainIdx] || sources.size() == most_matches) continue;
    is_taken[match.trainIdx] = true;
    sources.push_back(from.keypoints[match.queryIdx]);
    targets.push_back(to.keypoints[match.trainIdx]);
  }
  if (sources.size() < least_inliers) return std::nullopt;
  cv::Mat inliers;
  cv::Mat fit = cv::estimateAffinePartial2D(sources, targets, inliers, cv::RANSAC,
                                            std::sqrt(to.content.area()) / 64, /*maxIters=*/500);
  if (fit.empty() || cv::countNonZero(inliers) < least_inliers) return std::nullopt;
  fit.push_back(cv::Mat(cv::Matx13d(0, 0, 1)));
  return Alignment(fit);
}

cv::Mat blurred(const cv::Mat& values, double sigma) {
  cv::Mat result;
  cv::GaussianBlur(values, result, {}, sigma);
  return result;
}

// The part that two images share, at the lower of their resolutions.
struct Overlap {
  std::array<cv::Mat, 2> greys;
  cv::Mat mask;  // float32, like those

  static std::optional<Overlap> of(const Side& from, const Side& to, const Alignment& alignment) {
    const double growth = std::abs(cv::determinant(alignment));  // of an area
    const std::array areas = {from.content.area() * growth, 1.0 * to.content.area()};
    const auto [smaller, larger] = std::ranges::minmax(areas);
    if (!(smaller > least_share_of_both * larger)) return std::nullopt;
    const double zoom =
        std::sqrt(std::min({1.0, 1 / growth, compared_side * compared_side / smaller}));
    const cv::Mat target = scaled(to.grey(to.content), zoom);
    const cv::Mat source = scaled(from.grey(from.content), zoom * std::sqrt(growth));
    const Alignment whole =
        between(to.content, frame_of(target)) * alignment * between(frame_of(source), from.content);
    const auto warped = [&](const cv::Mat& values) {
      cv::Mat result;
      cv::warpAffine(cv::Mat_<float>(values), result, whole.get_minor<2, 3>(0, 0), target.size());
      return result;
    };
    Overlap overlap{{warped(source), cv::Mat_<float>(target)}};
    const cv::Mat covered = warped(cv::Mat::ones(source.size(), CV_32F)) > 0.99;
    const double area = cv::countNonZero(covered) / (zoom * zoom);
    if (area < least_share_of_one * smaller || area < least_share_of_both * larger ||
        cv::countNonZero(covered) < least_compared_pixels)
      return std::nullopt;
    cv::erode(covered, overlap.mask, cv::Mat::ones(5, 5, CV_8U), {-1, -1}, 1, cv::BORDER_CONSTANT,
              0);
    overlap.mask.convertTo(overlap.mask, CV_32F, 1.0 / UINT8_MAX);
    return overlap;
  }

  // Fine detail over its own strength nearby, so that faint parts count as much as outlines. It is
  // empty if little of the image has any.
  cv::Mat detail(const cv::Mat& grey) const {
    const auto around = [&](const cv::Mat& values, double sigma) {
      return cv::Mat(blurred(values.mul(mask), sigma) / (blurred(mask, sigma) + 1e-6));
    };
    const cv::Mat fine = (around(grey, 0.7) - around(grey, 2)).mul(mask);
    const double area = cv::sum(mask)[0];
    const double usual = std::sqrt(fine.dot(fine) / std::max(area, 1.0)) + 1e-2;
    if (cv::countNonZero(cv::abs(fine) > usual / 4) <= least_share_with_detail * area) return {};
    cv::Mat strength;
    cv::sqrt(around(fine.mul(fine), 3), strength);
    return fine / (strength + 0.3 * usual);
  }
};

bool agree(const Side& from, const Side& to, const Alignment& alignment) {
  const std::optional<Overlap> overlap = Overlap::of(from, to, alignment);
  if (!overlap) return false;
  const cv::Mat x = overlap->detail(overlap->greys[0]);
  const cv::Mat y = overlap->detail(overlap->greys[1]);
  if (x.empty() || y.empty() || x.dot(y) < least_correlation * std::sqrt(x.dot(x) * y.dot(y)))
    return false;
  const auto nearby = [](const cv::Mat& a, const cv::Mat& b) { return blurred(a.mul(b), 3.5); };
  const cv::Mat xx = nearby(x, x);
  const cv::Mat yy = nearby(y, y);
  const cv::Mat xy = nearby(x, y);
  const cv::Mat unexplained = cv::max(xx, yy).mul(1 - xy.mul(xy) / (xx.mul(yy) + 1e-6));
  return cv::norm(unexplained, cv::NORM_INF) < most_unexplained;
}

// The quarter turn at which two frames look most alike when small, if they do at all.
std::optional<Alignment> align_frames(const Side& from, const cv::Rect& source, const Side& to,
                                      const cv::Rect& target) {
  const auto pattern = [](const cv::Mat& grey) {
    cv::Mat small;
    cv::resize(cv::Mat_<float>(grey), small, {16, 16}, 0, 0, cv::INTER_AREA);
    cv::normalize(small - cv::mean(small)[0], small);
    return small;
  };
  const cv::Mat wanted = pattern(to.grey(target));
  cv::Mat own = pattern(from.grey(source));
  std::array<double, 4> correlations{};
  for (double& correlation : correlations) {
    correlation = own.dot(wanted);
    cv::rotate(own.clone(), own, cv::ROTATE_90_CLOCKWISE);
  }
  const auto* best = std::ranges::max_element(correlations);
  if (*best < 0.5) return std::nullopt;
  return between(source, target, static_cast<int>(best - correlations.data()));
}

}  // namespace

Likeness::Likeness(const Image& image) {
  silence_opencv();
  cv::Mat grey;
  cv::cvtColor(cv::_InputArray(image.pixels).getMat().reshape(3, image.height), grey,
               cv::COLOR_RGB2GRAY);
  grey = scaled(grey, std::min(side / std::sqrt(1.0 * grey.cols * grey.rows), 1.0));
  cv::Rect content = inside_margins(grey);
  plain_ = side_of(grey, content);
  cv::Mat mirrored;
  cv::flip(grey, mirrored, 1);
  content.x = grey.cols - content.br().x;
  mirrored_ = side_of(mirrored, content);
}

bool Likeness::is_copy_of(const Likeness& other) const {
  const Side& to = *other.plain_;
  return std::ranges::any_of(std::array{plain_, mirrored_}, [&](const auto& from) {
    const auto fits = [&](const std::optional<Alignment>& alignment) {
      return alignment && agree(*from, to, *alignment);
    };
    const bool has_margins =
        from->content != frame_of(from->grey) || to.content != frame_of(to.grey);
    return fits(align_frames(*from, frame_of(from->grey), to, frame_of(to.grey))) ||
           (has_margins && fits(align_frames(*from, from->content, to, to.content))) ||
           fits(align_keypoints(*from, to));
  });
}

}  // namespace swav::image
