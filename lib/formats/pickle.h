#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace swav::formats {

constexpr size_t max_pickle_operations = 2'000'000;

// A Python pickle, of protocol 2 to 5, read as inert data. Where Python would import a name or call
// it, this only notes that the pickle asked to, so no file can make it run anything.
class Pickle {
 public:
  struct Value {
    enum class Kind {
      other,      // None, a float or a huge integer
      integer,    // or a bool
      text,       // or bytes
      sequence,   // items: those of a tuple, list or set
      dict,       // items: key, value, key, value, ...
      global,     // module and text: its name
      call,       // items: what is called, and its arguments as one value
      reference,  // items: the persistent id
    };

    Kind kind = Kind::other;
    int64_t integer = 0;
    std::string_view text;
    std::string_view module;
    std::vector<const Value*> items;  // may form cycles

    bool is_global(std::string_view in, std::string_view name) const {
      return kind == Kind::global && module == in && text == name;
    }
  };

  // Reads one pickle off the front of `bytes`, whose memory must outlive it. Throws InputError.
  explicit Pickle(std::string_view& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Value& root() const { return *root_; }
  const std::deque<Value>& values() const { return values_; }

 private:
  std::deque<Value> values_;
  const Value* root_;
};

}  // namespace swav::formats
