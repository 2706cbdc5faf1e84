#include "image/codecs/gzip.h"

#include <algorithm>

#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"

namespace swav::image {
namespace {

constexpr int gzip_window = 15 + 16;
constexpr uint64_t zlib_step = 1 << 24;

// Calls `step` with more of the input and more room, until it returns false.
std::string pump(z_stream& stream, std::string_view input, uint64_t most, const auto& step) {
  std::string output;
  for (bool goes_on = true; goes_on && output.size() < most;) {
    const uint64_t room = std::min({most - output.size(), zlib_step, output.size() + 4096});
    const uint64_t given = std::min<uint64_t>(input.size(), zlib_step);
    output.resize(output.size() + room);
    stream.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream.avail_in = static_cast<uInt>(given);
    stream.next_out = reinterpret_cast<Bytef*>(&output[output.size() - room]);
    stream.avail_out = static_cast<uInt>(room);
    goes_on = step(given == input.size());
    input.remove_prefix(given - stream.avail_in);
    output.resize(output.size() - stream.avail_out);
  }
  return output;
}

std::string inflate_with(int window, std::string_view bytes, uint64_t most) {
  z_stream stream{};
  if (inflateInit2(&stream, window) != Z_OK) throw Error("cannot start zlib");
  bool is_damaged = false;
  std::string output = pump(stream, bytes, most, [&](bool /*is_last*/) {
    const int code = inflate(&stream, Z_NO_FLUSH);
    is_damaged = code == Z_DATA_ERROR && stream.total_out > 0;
    // Parallel compressors write several members.
    return code == Z_OK ||
           (code == Z_STREAM_END && window == gzip_window && inflateReset(&stream) == Z_OK);
  });
  inflateEnd(&stream);
  if (is_damaged) output.clear();
  return output;
}

}  // namespace

std::string gunzip(std::string_view bytes, uint64_t most) {
  return inflate_with(gzip_window, bytes, most);
}

std::string inflate_raw(std::string_view bytes, uint64_t most) {
  return inflate_with(-MAX_WBITS, bytes, most);
}

std::string gzip(std::string_view bytes) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, gzip_window, 8,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw Error("cannot start zlib");
  std::string output = pump(stream, bytes, UINT64_MAX, [&](bool is_last) {
    return deflate(&stream, is_last ? Z_FINISH : Z_NO_FLUSH) == Z_OK;
  });
  deflateEnd(&stream);
  return output;
}

}  // namespace swav::image
