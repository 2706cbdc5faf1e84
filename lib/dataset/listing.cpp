#include "dataset/listing.h"

#include <sys/stat.h>

#include "base/hash.h"
#include "dataset/wire.h"
#include "image/decode.h"

namespace swav::dataset {
namespace {

constexpr std::string_view magic = "swav-train listing\n";
constexpr uint64_t version = 1;
constexpr size_t checksum_size = 16;

std::string checksum(std::string_view bytes) { return fmt::format("{:016x}", hash(bytes)); }

template <typename T, typename Put>
void put_all(std::string& out, const std::vector<T>& items, Put put_one) {
  wire::put(out, items.size());
  for (const T& item : items) put_one(item);
}

// Allocates only for what it has read, whatever the count claims.
template <typename Take>
auto take_all(std::string_view& in, Take take_one) {
  std::vector<decltype(take_one())> items;
  for (uint64_t left = wire::take_number(in); left > 0; --left) items.push_back(take_one());
  return items;
}

uint32_t take_below(std::string_view& in, uint64_t limit) {
  const uint64_t number = wire::take_number(in);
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
  if (const uint64_t found = wire::take_number(body); found != version) {
    throw InputError("it has version {}, and this program reads version {}", found, version);
  }
  return body;
}

}  // namespace

Stamp Stamp::of(const fs::path& base, std::string name) {
  struct stat status;
  if (stat((base / name).c_str(), &status) != 0) return {std::move(name), UINT64_MAX};
  const uint64_t time = status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec;
  return {std::move(name), S_ISDIR(status.st_mode) ? time : static_cast<uint64_t>(status.st_size)};
}

void Labels::append(const std::string& name) {
  const auto [entry, is_new] = known_.try_emplace(name, classes_.size());
  if (is_new) classes_.push_back(name);
  numbers_.push_back(entry->second);
}

std::string serialize(const Listing& listing) {
  std::string out(magic);
  const auto put = [&](const auto& value) { wire::put(out, value); };
  const auto put_stamp = [&](const Stamp& stamp) {
    put(stamp.name);
    put(stamp.value);
  };
  put(version);
  put(listing.base.native());
  put_all(out, listing.notes, put);
  put_all(out, listing.folders, put_stamp);
  put_all(out, listing.shards, put_stamp);
  listing.names.save(out);
  put_all(out, listing.members, [&](const Member& member) {
    put(member.offset);
    put(member.size);
    put(member.shard);
  });
  put_all(out, listing.labels.classes(), put);
  put_all(out, listing.labels.numbers(), put);
  out += checksum(out);
  return out;
}

Listing parse_listing(std::string_view bytes) {
  std::string_view in = checked_body(bytes);
  const auto text = [&] { return std::string(wire::take_text(in)); };
  const auto stamp = [&] { return Stamp{text(), wire::take_number(in)}; };
  Listing listing;
  listing.base = text();
  listing.notes = take_all(in, text);
  listing.folders = take_all(in, stamp);
  listing.shards = take_all(in, stamp);
  listing.names = NameList::load(in);
  listing.members = take_all(in, [&] {
    return Member{wire::take_number(in), take_below(in, image::max_image_bytes + 1),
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

}  // namespace swav::dataset
