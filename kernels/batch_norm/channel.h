#pragma once

#include <cmath>

#include "kernels/batch_norm/batch_norm.h"

// Batch norm's arithmetic for one channel, between its passes over the activations.

namespace swav::kernels {

// The median of three rows spread over a slice: one outlier cannot drag it from the rest.
template <typename Read>
SWAV_PORTABLE float choose_pivot(int64_t rows, const Read& read_row) {
  const float a = read_row(rows / 7);
  const float b = read_row(rows * 3 / 7);
  const float c = read_row(rows * 6 / 7);
  return fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
}

// Where a slice's values of one Statistics::Row start.
SWAV_PORTABLE int64_t statistic(const Activations& shape, Statistics::Row row, int64_t slice) {
  return (row * shape.slices + slice) * shape.channels;
}

SWAV_PORTABLE const float* kept(const Backward& job, Statistics::Row row) {
  return job.statistics + statistic(job.shape, row, 0);
}

struct Members {
  int64_t begin;
  int64_t end;
};

// The slices that share statistics with `slice`, all numbered over the ranks.
SWAV_PORTABLE Members group_of(const SliceGroups& groups, int64_t slice) {
  const int64_t begin = slice - slice % groups.per_group;
  const int64_t end = begin + groups.per_group;
  return {begin, end < groups.total ? end : groups.total};
}

struct Pooled {
  double count;
  double mean;
  double variance;
};

// Moves each member's sums to the first one's pivot, where double precision has digits to spare.
SWAV_PORTABLE Pooled pool(const FinishForward& job, Members members, int64_t channel) {
  const auto moment = [&](int64_t slice, Moments::Row row) -> double {
    return job.moments[(slice * Moments::rows + row) * job.shape.channels + channel];
  };
  const double origin = moment(members.begin, Moments::pivot);
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (int64_t slice = members.begin; slice < members.end; ++slice) {
    const double rows = moment(slice, Moments::count);
    const double offset = moment(slice, Moments::pivot) - origin;
    const double own_sum = moment(slice, Moments::sum);
    count += rows;
    sum += own_sum + rows * offset;
    squares += moment(slice, Moments::sum_of_squares) + offset * (2 * own_sum + rows * offset);
  }
  const double mean = sum / count;
  const double variance = squares / count - mean * mean;
  return {count, origin + mean, variance < 0 ? 0 : variance};
}

SWAV_PORTABLE void finish_channel(const FinishForward& job, int64_t channel) {
  for (int64_t slice = 0; slice < job.shape.slices; ++slice) {
    const Pooled group = pool(job, group_of(job.groups, job.groups.first + slice), channel);
    const float inverse_std = 1 / sqrtf(static_cast<float>(group.variance) + job.epsilon);
    const float scale = job.weight[channel] * inverse_std;
    const auto keep = [&](Statistics::Row row, double value) {
      job.statistics[statistic(job.shape, row, slice) + channel] = static_cast<float>(value);
    };
    keep(Statistics::scale, scale);
    keep(Statistics::shift, job.bias[channel] - group.mean * scale);
    keep(Statistics::mean, group.mean);
    keep(Statistics::inverse_std, inverse_std);
    keep(Statistics::count, group.count);
  }
  if (job.batches != nullptr && channel == 0) ++*job.batches;
  if (job.running_mean == nullptr) return;
  const Pooled first = pool(job, group_of(job.groups, 0), channel);
  const auto blend = [&](float& running, double value) {
    running += job.momentum * (static_cast<float>(value) - running);
  };
  blend(job.running_mean[channel], first.mean);
  blend(job.running_var[channel], first.variance * first.count / fmax(first.count - 1, 1.0));
}

SWAV_PORTABLE void finish_channel(const FinishBackward& job, int64_t channel) {
  const int64_t channels = job.shape.channels;
  const auto plain = [&](int64_t slice) { return job.sums[2 * slice * channels + channel]; };
  const auto centred = [&](int64_t slice) {
    return job.sums[(2 * slice + 1) * channels + channel];
  };
  float weight_gradient = 0;
  float bias_gradient = 0;
  for (int64_t slice = 0; slice < job.shape.slices; ++slice) {
    const auto own = [&](Statistics::Row row) {
      return job.statistics[statistic(job.shape, row, slice) + channel];
    };
    const float inverse_std = own(Statistics::inverse_std);
    weight_gradient += inverse_std * centred(job.groups.first + slice);
    bias_gradient += plain(job.groups.first + slice);

    float group_plain = 0;
    float group_centred = 0;
    const Members members = group_of(job.groups, job.groups.first + slice);
    for (int64_t member = members.begin; member < members.end; ++member) {
      group_plain += plain(member);
      group_centred += centred(member);
    }
    const float factor = -own(Statistics::scale) / own(Statistics::count);
    const float slope = factor * inverse_std * inverse_std * group_centred;
    job.slopes[slice * channels + channel] = slope;
    job.offsets[slice * channels + channel] = factor * group_plain - slope * own(Statistics::mean);
  }
  job.weight_gradient[channel] += weight_gradient;
  job.bias_gradient[channel] += bias_gradient;
}

}  // namespace swav::kernels
