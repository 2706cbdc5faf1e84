#include "dataset/name_list.h"

#include <algorithm>
#include <bit>

#include "base/hash.h"
#include "dataset/wire.h"

namespace swav::dataset {
namespace {

constexpr uint64_t max_shared = 4096;  // bytes; bounds what a short entry can expand to

// Turns `name` into the one that follows it.
void advance(std::string& name, std::string_view& in) {
  const uint64_t shared = wire::take_number(in);
  if (shared > std::min(name.size(), max_shared)) throw InputError("a name is garbled");
  name.resize(shared);
  name += wire::take_text(in);
}

}  // namespace

std::string NameList::operator[](int64_t index) const {
  std::string_view block = blocks_.at(index / block_size);
  std::string name;
  for (int64_t i = 0; i <= index % block_size; ++i) advance(name, block);
  return name;
}

void NameList::append(std::string_view name) {
  if (size_++ % block_size == 0) {
    if (!blocks_.empty()) blocks_.back().shrink_to_fit();
    blocks_.emplace_back();
    last_.clear();
  }
  const uint64_t shared =
      std::min<uint64_t>(std::ranges::mismatch(name, last_).in1 - name.begin(), max_shared);
  wire::put(blocks_.back(), shared);
  wire::put(blocks_.back(), name.substr(shared));
  last_ = name;
  hash_ = (std::rotl(hash_, 23) ^ swav::hash(name)) * 0x9e3779b97f4a7c15;
}

void NameList::save(std::string& out) const {
  wire::put(out, size_);
  for (const std::string& block : blocks_) out += block;
}

NameList NameList::load(std::string_view& in) {
  NameList names;
  std::string name;
  for (uint64_t left = wire::take_number(in); left > 0; --left) {
    advance(name, in);
    names.append(name);
  }
  return names;
}

}  // namespace swav::dataset
