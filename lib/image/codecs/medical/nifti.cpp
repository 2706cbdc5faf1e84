// NIfTI-1 and NIfTI-2 in one file, plain or gzipped. Slices are shown as radiologists see them,
// whatever the order of the voxels, and any further dimensions are bands.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "image/codecs/codecs.h"
#include "image/codecs/gzip.h"

namespace swav::image {
namespace {

constexpr uint64_t most_voxel_bytes = uint64_t{1} << 32;
constexpr double thick_slices = 2;  // times the spacing within them

// Where a version's header has its fields.
struct NiftiFields {
  int size;
  int integer;  // the bytes of a dimension
  int real;     // and of a spacing, a scale or a coordinate
  int code;     // and of the two codes that start the geometry
  int dim, datatype, pixdim, vox_offset, scale, units, geometry, magic;
};

constexpr NiftiFields nifti_1{348, 2, 4, 2, 40, 70, 76, 108, 112, 123, 252, 344};
constexpr NiftiFields nifti_2{540, 8, 8, 4, 16, 12, 104, 168, 176, 500, 344, 4};

struct NiftiHeader {
  std::string bytes;
  const NiftiFields* at = nullptr;  // null if it is none
  std::endian order = std::endian::little;

  // A gzipped file's first bytes may give only a part of it.
  explicit NiftiHeader(std::string_view start)
      : bytes(is_gzip(start) ? gunzip(start, nifti_2.size) : start.substr(0, nifti_2.size)) {
    for (const std::endian each : {std::endian::little, std::endian::big}) {
      for (const NiftiFields* fields : {&nifti_1, &nifti_2}) {
        const std::string_view magic = after(bytes, fields->magic).substr(0, 2);
        if (std::cmp_equal(number_at(bytes, 0, 4, each), fields->size) &&
            (magic == "n+" || (is_gzip(start) && magic.size() < 2)))
          std::tie(at, order) = std::pair(fields, each);
      }
    }
  }

  int64_t integer(int offset, int size) const {
    return static_cast<int64_t>(number_at(bytes, offset, size, order) << (64 - 8 * size)) >>
           (64 - 8 * size);
  }
  double real(int offset, int index = 0) const {
    const uint64_t bits = number_at(bytes, offset + index * at->real, at->real, order);
    return at->real == 8 ? std::bit_cast<double>(bits)
                         : std::bit_cast<float>(static_cast<uint32_t>(bits));
  }
  int64_t dim(int axis) const {
    return axis > integer(at->dim, at->integer)
               ? 1
               : integer(at->dim + axis * at->integer, at->integer);
  }
};

using VoxelToWorld = std::array<std::array<double, 4>, 3>;  // from a voxel to right, front and up

VoxelToWorld affine_of(const NiftiHeader& header) {
  const NiftiFields& at = *header.at;
  const int numbers = at.geometry + 2 * at.code;  // a quaternion, its offsets, and the matrix
  VoxelToWorld affine{};
  if (header.integer(at.geometry + at.code, at.code) > 0) {
    for (int i = 0; i < 12; ++i) affine[i / 4][i % 4] = header.real(numbers, 6 + i);
    return affine;
  }
  // With neither form, the first axis runs to the left, as in Analyze.
  affine = {{{-1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
  if (header.integer(at.geometry, at.code) > 0) {
    const double b = header.real(numbers, 0);
    const double c = header.real(numbers, 1);
    const double d = header.real(numbers, 2);
    const double a = std::sqrt(std::max(1 - b * b - c * c - d * d, 0.0));
    affine = {{{1 - 2 * (c * c + d * d), 2 * (b * c - a * d), 2 * (b * d + a * c)},
               {2 * (b * c + a * d), 1 - 2 * (b * b + d * d), 2 * (c * d - a * b)},
               {2 * (b * d - a * c), 2 * (c * d + a * b), 1 - 2 * (b * b + c * c)}}};
    for (int row = 0; row < 3; ++row) {
      affine[row][2] *= header.real(at.pixdim) < 0 ? -1 : 1;
      affine[row][3] = header.real(numbers, 3 + row);
    }
  }
  for (int i = 0; i < 9; ++i) {
    const double spacing = std::abs(header.real(at.pixdim, 1 + i % 3));
    affine[i / 3][i % 3] *= spacing > 0 ? spacing : 1;
  }
  return affine;
}

// One direction of the slices: across, down, or from one to the next.
struct Direction {
  int axis = 0;  // of the file
  int64_t length = 0;
  int64_t step = 0;  // in voxels, and negative if the file runs the other way
  double spacing = 0;
};

// The file's axes that are nearest to right, front and up.
std::array<Direction, 3> anatomical_axes(const NiftiHeader& header, VoxelToWorld affine) {
  const std::array<int64_t, 3> steps = {1, header.dim(1), header.dim(1) * header.dim(2)};
  std::array<double, 3> spacings{};
  for (int axis = 0; axis < 3; ++axis) {
    spacings[axis] = std::hypot(affine[0][axis], affine[1][axis], affine[2][axis]);
    if (!std::isnormal(spacings[axis]))
      throw BrokenImage("its affine has an axis of no length; mend its sform or qform");
  }
  std::array axes = {0, 1, 2};
  std::array<Direction, 3> best;
  double best_fit = -1;
  do {
    double fit = 0;
    for (int way = 0; way < 3; ++way) fit += std::abs(affine[way][axes[way]]) / spacings[axes[way]];
    if (fit <= best_fit) continue;
    best_fit = fit;
    for (int way = 0; way < 3; ++way) {
      const int axis = axes[way];
      best[way] = {axis, header.dim(1 + axis), affine[way][axis] < 0 ? -steps[axis] : steps[axis],
                   spacings[axis]};
    }
  } while (std::ranges::next_permutation(axes).found);
  return best;
}

// How a file's voxels become slices.
struct Slicing {
  NiftiHeader header;
  Direction across, down, along;
  int64_t first = 0;   // the voxel at the top left of the first slice
  int64_t voxels = 1;  // of one band
  Volume volume;

  explicit Slicing(std::string_view start) : header(start) {
    if (!header.at || std::ssize(header.bytes) < header.at->size)
      throw BrokenImage("damaged NIfTI file: its header is cut short");
    for (int axis = 1; axis <= 7; ++axis) {
      if (header.dim(axis) < 1 || header.dim(axis) > max_image_side)
        throw BrokenImage("damaged NIfTI file: it has a side of {}", header.dim(axis));
      if (axis <= 3) voxels *= header.dim(axis);
    }
    const VoxelToWorld affine = affine_of(header);
    choose_plane(anatomical_axes(header, affine));
    volume = {.slices = static_cast<int>(along.length),
              .is_sliced = true,
              .spacing = std::min({across.spacing, down.spacing, along.spacing})};
    const int64_t bits = header.integer(header.at->datatype + 2, 2);
    volume.slice_bytes = 1.0 * across.length * down.length * header.dim(4) * header.dim(5) *
                         std::clamp<int64_t>(bits / 8, 1, 4);
    for (int i = 0; i < 6; ++i) volume.corners[i] = affine[i % 3][3];
    for (const Direction& way : {across, down, along}) {
      if (way.step < 0) first -= (way.length - 1) * way.step;
      for (int row = 0; row < 3; ++row)
        volume.corners[(way.step < 0 ? 0 : 3) + row] += (way.length - 1) * affine[row][way.axis];
    }
  }

  // Axial, unless the volume was taken in another plane: as a single slice, or in thick ones.
  void choose_plane(std::array<Direction, 3> axes) {
    int normal = 2;
    for (int way = 0; way < 2 && axes[2].length > 1; ++way) {
      const double others = std::max(axes[1 - way].spacing, axes[2].spacing);
      if (axes[way].length == 1 || axes[way].spacing >= thick_slices * others) normal = way;
    }
    along = axes[normal];
    across = axes[normal == 0 ? 1 : 0];
    down = axes[normal == 2 ? 1 : 2];
    across.step = -across.step;
    down.step = -down.step;
  }

  int64_t row_start(int64_t slice, int64_t y) const {
    return first + slice * along.step + y * down.step;
  }
};

// And the samples in a voxel.
std::pair<SampleType, int> nifti_type(int64_t code) {
  using enum SampleKind;
  constexpr std::pair<int, SampleType> types[] = {
      {2, {unsigned_integer, 8}},   {4, {signed_integer, 16}},     {8, {signed_integer, 32}},
      {16, {floating, 32}},         {64, {floating, 64}},          {128, {unsigned_integer, 8}},
      {256, {signed_integer, 8}},   {512, {unsigned_integer, 16}}, {768, {unsigned_integer, 32}},
      {1024, {signed_integer, 64}}, {1280, {unsigned_integer, 64}}};
  for (const auto& [known, type] : types) {
    if (known == code) return {type, code == 128 ? 3 : 1};
  }
  throw BrokenImage("NIfTI's data type {} cannot be read; save it as integers or floats", code);
}

void decode_nifti(std::string_view bytes, Raster& out, const UseSlice& use) {
  const Slicing slicing(bytes);
  const NiftiHeader& header = slicing.header;
  const NiftiFields& at = *header.at;
  const auto [type, samples] = nifti_type(header.integer(at.datatype, 2));
  const double volumes = 1.0 * header.dim(4) * header.dim(5) * header.dim(6) * header.dim(7);
  if (volumes * samples > max_bands)
    throw BrokenImage(
        "it has {} volumes, which are its bands, and the limit is {}; save those that matter",
        volumes, max_bands);
  const int size = type.bits / 8;
  const double length = volumes * samples * size * slicing.voxels;
  const double offset =
      &at == &nifti_1 ? header.real(at.vox_offset) : header.integer(at.vox_offset, 8);
  const double start = std::max(offset, at.size + 4.0);
  if (!(start + length <= most_voxel_bytes))
    throw BrokenImage("its voxels are over the limit of 4 GiB; split the volume");
  const auto end = static_cast<uint64_t>(start + length);
  // One byte more, so that the checksum is reached.
  std::string own = is_gzip(bytes) ? gunzip(bytes, end + 1) : "";
  if ((is_gzip(bytes) ? own.size() : bytes.size()) < end)
    throw BrokenImage(
        "damaged NIfTI file: the data ends before the volume does, or fails its checksum");
  if (header.order != std::endian::native) {
    if (own.empty()) own = bytes;
    for (auto i = static_cast<uint64_t>(start); i < end; i += size)
      std::reverse(&own[i], &own[i + size]);
  }
  const auto* data = reinterpret_cast<const uint8_t*>(own.empty() ? bytes.data() : own.data()) +
                     static_cast<uint64_t>(start);
  const Scale scale{header.real(at.scale), header.real(at.scale, 1)};
  for (int64_t slice = 0; slice < slicing.along.length; ++slice) {
    out.reshape(slicing.across.length, slicing.down.length, static_cast<int>(volumes) * samples,
                type.name());
    for (int64_t i = 0; i < int64_t{out.height} * out.bands; ++i) {
      const int64_t y = i / out.bands;
      const int64_t band = i % out.bands;
      const int64_t voxel = band / samples * slicing.voxels + slicing.row_start(slice, y);
      type.convert({data, voxel * samples + band % samples, slicing.across.step * samples,
                    &out.values[y * out.width * out.bands + band], out.bands, out.width});
    }
    if (samples == 1 && scale.factor != 0 && std::isfinite(scale.factor + scale.offset))
      out.scale_all(scale);
    use(out);
  }
}

std::string start_of(const FilePart& file) { return file.read(0, 1 << 13); }

}  // namespace

constexpr Format nifti_format{
    .name = "NIfTI",
    .extensions = " nii ",
    .matches = [](std::string_view start) { return NiftiHeader(start).at != nullptr; },
    .decode = decode_through_raster,
    .decode_raster = decode_only_slice,
    .may_be_deep = [](std::string_view) { return true; },
    .describe = [](const FilePart& file) { return Slicing(start_of(file)).volume; },
    .decode_slices = decode_nifti};

std::string encode_nifti_mask(const FilePart& source,
                              const std::function<std::vector<float>(int slice)>& classes_of) {
  const std::string start = start_of(source);
  if (!nifti_format.matches(start)) return "";
  const Slicing slicing(start);
  const NiftiHeader& header = slicing.header;
  const NiftiFields& at = *header.at;
  const int data = at.size + 4;
  std::string file(data + slicing.voxels, '\0');
  const auto keep = [&](int offset, int size) {
    file.replace(offset, size, header.bytes, offset, size);
  };
  const auto put = [&](int offset, int size, uint64_t value) {
    for (int i = 0; i < size; ++i)
      file[offset + (header.order == std::endian::little ? i : size - 1 - i)] =
          static_cast<char>(value >> 8 * i);
  };
  keep(0, 4);
  keep(at.magic, at.real);
  keep(at.pixdim, 8 * at.real);
  keep(at.units, &at == &nifti_1 ? 1 : 4);
  keep(at.geometry, 2 * at.code + 18 * at.real);
  put(at.dim, at.integer, std::min<int64_t>(header.integer(at.dim, at.integer), 3));
  for (int axis = 1; axis <= 7; ++axis)
    put(at.dim + axis * at.integer, at.integer, axis <= 3 ? header.dim(axis) : 1);
  put(at.datatype, 2, 2);
  put(at.datatype + 2, 2, 8);  // the bits of a voxel
  put(at.vox_offset, at.real, &at == &nifti_1 ? std::bit_cast<uint32_t>(1.0F * data) : data);

  const int64_t width = slicing.across.length;
  for (int slice = 0; slice < slicing.volume.slices; ++slice) {
    const std::vector<float> classes = classes_of(slice);
    if (std::ssize(classes) != width * slicing.down.length)
      throw BrokenImage("it no longer has the size of its masks");
    for (int64_t i = 0; i < std::ssize(classes); ++i) {
      file[data + slicing.row_start(slice, i / width) + i % width * slicing.across.step] =
          static_cast<char>(static_cast<uint8_t>(classes[i]));
    }
  }
  return gzip(file);
}

}  // namespace swav::image
