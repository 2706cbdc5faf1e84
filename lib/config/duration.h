#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace swav::config {

// A length of training, in the unit the user chose.
struct Duration {
  enum class Unit { step, epoch, second, minute, hour, day };

  double amount = 0;
  Unit unit = Unit::step;

  // "10 epochs", "1 step", "5epochs", "4h"; nothing if the number or the unit is missing.
  static std::optional<Duration> parse(std::string_view text);

  bool is_clock_time() const { return unit >= Unit::second; }
  int64_t steps(int64_t steps_per_epoch) const;  // Not for clock time.
  double seconds() const;                        // Only for clock time.
  std::string text() const;

  bool operator==(const Duration&) const = default;
};

constexpr Duration steps(double amount) { return {amount, Duration::Unit::step}; }
constexpr Duration epochs(double amount) { return {amount, Duration::Unit::epoch}; }
constexpr Duration seconds(double amount) { return {amount, Duration::Unit::second}; }
constexpr Duration minutes(double amount) { return {amount, Duration::Unit::minute}; }

}  // namespace swav::config
