#pragma once

// What most sources include, precompiled once with LibTorch and once without. It precedes every
// test source, and clang-tidy reads it before the product's too. The product is compiled without
// it, so its sources still include what they use.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#ifdef AT_PER_OPERATOR_HEADERS
#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
// LibTorch has a CHECK macro of its own, which aborts, and which would silently replace Catch2's
// whenever a LibTorch header came second.
#include <c10/util/Logging.h>
#undef CHECK
#endif

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
