#include "dataset/listing.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/hash.h"
#include "base/unicode.h"
#include "base/url.h"
#include "dataset/sources/storage.h"
#include "image/decode.h"

namespace swav::dataset {
namespace {

// The format has LEB128 numbers, and text after its length.
void encode(std::string& out, uint64_t number) {
  for (; number >= 128; number >>= 7) out += static_cast<char>(number | 128);
  out += static_cast<char>(number);
}

void encode(std::string& out, std::string_view text) {
  encode(out, text.size());
  out += text;
}

uint64_t take_number(std::string_view& in) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && !in.empty(); shift += 7) {
    const uint64_t byte = static_cast<uint8_t>(in.front());
    in.remove_prefix(1);
    number |= (byte & 127) << shift;
    if (byte < 128) return number;
  }
  throw InputError("a number is cut off");
}

std::string_view take_text(std::string_view& in) {
  const uint64_t size = take_number(in);
  if (size > in.size()) throw InputError("a text is cut off");
  const std::string_view text = in.substr(0, size);
  in.remove_prefix(size);
  return text;
}

constexpr uint64_t max_shared = 4096;  // bytes; bounds what a short entry can expand to

// Turns `name` into the one that follows it.
void advance(std::string& name, std::string_view& in) {
  const uint64_t shared = take_number(in);
  if (shared > std::min(name.size(), max_shared)) throw InputError("a name is garbled");
  name.resize(shared);
  name += take_text(in);
}

constexpr std::string_view magic = "swav-train listing\n";
constexpr uint64_t version = 1;
constexpr size_t checksum_size = 16;
constexpr int64_t names_shown = 5;

std::string checksum(std::string_view bytes) { return fmt::format("{:016x}", hash(bytes)); }

// Allocates only for what it has read, whatever the count claims.
auto take_all(std::string_view& in, auto take_one) {
  std::vector<decltype(take_one())> items;
  for (uint64_t left = take_number(in); left > 0; --left) items.push_back(take_one());
  return items;
}

uint32_t take_below(std::string_view& in, uint64_t limit) {
  const uint64_t number = take_number(in);
  if (number >= limit) throw InputError("a number is out of range");
  return static_cast<uint32_t>(number);
}

std::string_view checked_body(std::string_view bytes) {
  if (!bytes.starts_with(magic) || bytes.size() <= magic.size() + checksum_size) {
    throw InputError("it is not a listing of images");
  }
  std::string_view body = bytes.substr(0, bytes.size() - checksum_size);
  if (!bytes.ends_with(checksum(body))) throw InputError("its checksum does not match");
  body.remove_prefix(magic.size());
  if (const uint64_t found = take_number(body); found != version) {
    throw InputError("it has version {}, and this program reads version {}", found, version);
  }
  return body;
}

}  // namespace

Stamp Stamp::of(const fs::path& base, std::string name) {
  const fs::path path = path_in(base, name);
  const storage::Status status = storage::status_of(path);
  return {std::move(name),
          status.kind == storage::Kind::folder ? storage::version_of_folder(path) : status.size};
}

std::pair<std::string_view, int> split_slice(std::string_view name) {
  const size_t mark = name.rfind("#z");
  const int slice =
      mark == std::string_view::npos ? -1 : parse_int(name.substr(mark + 2)).value_or(-1);
  return slice < 0 ? std::pair(name, -1) : std::pair(name.substr(0, mark), slice);
}

void Labels::append(const std::string& name) {
  const auto [entry, is_new] = known_.try_emplace(name, classes_.size());
  if (is_new) classes_.push_back(name);
  numbers_.push_back(entry->second);
}

void NameSample::add(std::string_view name) {
  if (++count_ <= names_shown) first_ += fmt::format("{}{}", count_ > 1 ? ", " : "", excerpt(name));
}

std::string NameSample::text() const {
  if (count_ <= names_shown) return first_;
  return fmt::format("{} and {} more", first_, with_commas(count_ - names_shown));
}

std::string serialize(const Listing& listing) {
  std::string out(magic);
  const auto put = [&](const auto& value) { encode(out, value); };
  const auto put_all = [&](const auto& items, auto put_one) {
    put(items.size());
    std::ranges::for_each(items, put_one);
  };
  const auto put_stamp = [&](const Stamp& stamp) {
    put(stamp.name);
    put(stamp.value);
  };
  put(version);
  put(listing.base.native());
  put_all(listing.notes, put);
  put_all(listing.folders, put_stamp);
  put_all(listing.shards, put_stamp);
  listing.names.save(out);
  put_all(listing.members, [&](const Member& member) {
    put(member.offset);
    put(member.size);
    put(member.shard);
  });
  put_all(listing.labels.classes(), put);
  put_all(listing.labels.numbers(), put);
  out += checksum(out);
  return out;
}

Listing parse_listing(std::string_view bytes) {
  std::string_view in = checked_body(bytes);
  const auto text = [&] { return std::string(take_text(in)); };
  const auto stamp = [&] { return Stamp{text(), take_number(in)}; };
  Listing listing;
  listing.base = text();
  listing.notes = take_all(in, text);
  listing.folders = take_all(in, stamp);
  listing.shards = take_all(in, stamp);
  listing.names = NameList::load(in);
  listing.members = take_all(in, [&] {
    return Member{take_number(in), take_below(in, image::max_image_bytes + 1),
                  take_below(in, listing.shards.size())};
  });
  const std::vector<std::string> classes = take_all(in, text);
  for (const uint32_t label : take_all(in, [&] { return take_below(in, classes.size()); })) {
    listing.labels.append(classes[label]);
  }
  for (const int64_t count : {std::ssize(listing.members), std::ssize(listing.labels.numbers())}) {
    if (count != 0 && count != listing.names.size())
      throw InputError("its tables differ in length");
  }
  return listing;
}

std::string NameList::operator[](int64_t index) const {
  std::string_view block = blocks_.at(index / block_size);
  std::string name;
  for (int64_t i = 0; i <= index % block_size; ++i) advance(name, block);
  return name;
}

void NameList::for_each(const std::function<void(int64_t, const std::string&)>& use) const {
  std::string name;
  for (int64_t index = 0; std::string_view block : blocks_) {
    while (!block.empty()) {
      advance(name, block);
      use(index++, name);
    }
  }
}

void NameList::append(std::string_view name) {
  if (size_++ % block_size == 0) {
    if (!blocks_.empty()) blocks_.back().shrink_to_fit();
    blocks_.emplace_back();
    last_.clear();
  }
  const uint64_t shared =
      std::min<uint64_t>(std::ranges::mismatch(name, last_).in1 - name.begin(), max_shared);
  encode(blocks_.back(), shared);
  encode(blocks_.back(), name.substr(shared));
  last_ = name;
  hash_ = (std::rotl(hash_, 23) ^ swav::hash(name)) * 0x9e3779b97f4a7c15;
}

void NameList::save(std::string& out) const {
  encode(out, size_);
  for (const std::string& block : blocks_) out += block;
}

NameList NameList::load(std::string_view& in) {
  NameList names;
  std::string name;
  for (uint64_t left = take_number(in); left > 0; --left) {
    advance(name, in);
    names.append(name);
  }
  return names;
}

}  // namespace swav::dataset
