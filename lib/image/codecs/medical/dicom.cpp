// DICOM, through GDCM.

#include <algorithm>
#include <cmath>

#include <gdcmJPEGCodec.h>
#include <gdcmPixmapReader.h>
#include <gdcmSequenceOfFragments.h>

#include "base/hash.h"
#include "image/codecs/codecs.h"
#include "image/codecs/medical/dicom_greys.h"

namespace swav::image {
namespace dicom {
namespace {

using Photometric = gdcm::PhotometricInterpretation;

// A file without the preamble starts with one of the first elements that there are.
bool is_dicom(std::string_view start) {
  if (after(start, 128).starts_with("DICM")) return true;
  return std::ranges::any_of(
      std::array{std::endian::little, std::endian::big}, [&](std::endian order) {
        const uint64_t group = number_at(start, 0, 2, order);
        const bool has_uid = start.find("1.2.840.10008.") != std::string_view::npos;
        return (group == 2 || group == 8) && number_at(start, 2, 2, order) <= 0x16 && has_uid;
      });
}

int frames_in(const Elements& elements) {
  const double frames = elements.number(frame_count).value_or(1);
  if (frames < 0 || frames > max_image_side)
    throw BrokenImage("damaged DICOM file: it claims {} frames", frames);
  return std::max(static_cast<int>(frames), 1);
}

Volume describe_dicom(const FilePart& file) {
  for (uint64_t size = 1 << 14;; size *= 16) {
    const std::string start = file.read(0, size);
    SoundPart source(start, 16 * size);
    std::istream stream(&source);
    gdcm::Reader reader;
    reader.SetStream(stream);
    const bool is_read = reader.ReadUpToTag(gdcm::Tag(bits_allocated));
    const Elements elements(reader.GetFile().GetDataSet());
    if (!elements.word(image_rows)) {
      const bool is_all = size >= file.size;
      if (is_read && ((is_all && source.is_everything()) || stream.good())) return {};
      if ((is_all && !source.is_cut_off()) || size > max_image_bytes / 16)
        throw BrokenImage("damaged DICOM file: its header cannot be read");
      continue;
    }
    const auto hash_of = [&](uint32_t tag, std::string_view within) {
      return elements.text(tag).empty() ? 0
                                        : hash(fmt::format("{}\\{}", within, elements.text(tag)));
    };
    const int frames = frames_in(elements);
    return {.slices = frames,
            .is_sliced = frames > 1,
            .is_mri = elements.text(modality) == "MR",
            .slice_bytes = 1.0 * elements.word(image_rows).value_or(0) *
                           elements.word(image_columns).value_or(0) *
                           elements.word(samples_per_pixel).value_or(1) *
                           elements.word(bits_allocated).value_or(16) / 8,
            .patient = hash_of(patient_id, elements.text(patient_id_issuer)),
            .study = hash_of(study_uid, "study")};
  }
}

// All frames' samples, in the machine's byte order.
struct DicomPixels {
  std::string bytes;
  SampleType type;
  int samples = 1;  // of a pixel
  bool is_planar = false;
  Photometric::PIType colours = Photometric::MONOCHROME2;
};

[[noreturn]] void refuse_syntax(const gdcm::Reader& reader) {
  const Elements meta(reader.GetFile().GetHeader());
  std::string_view uid = meta.text(transfer_syntax);
  uid = uid.substr(0, uid.find_first_not_of("0123456789."));
  const bool is_known = reader.GetFile().GetHeader().GetDataSetTransferSyntax().IsValid();
  throw BrokenImage(
      "its pixels, in the transfer syntax {}, {}; if another tool reads it, save it uncompressed",
      uid.empty() ? "that it leaves unnamed" : uid,
      is_known ? "are damaged or of a kind that cannot be decoded" : "cannot be decoded");
}

void apply_palette(const gdcm::LookupTable& palette, DicomPixels& pixels) {
  std::string colours(3 * pixels.bytes.size(), '\0');
  if (palette.GetBitSample() != pixels.type.bits ||
      !palette.Decode(colours.data(), colours.size(), pixels.bytes.data(), pixels.bytes.size()))
    throw BrokenImage("damaged DICOM file: its palette cannot be read");
  if (pixels.type.bits == 16) {
    for (size_t i = 0; i < colours.size() / 2; ++i) colours[i] = colours[2 * i + 1];
    colours.resize(colours.size() / 2);
  }
  pixels = {std::move(colours), {SampleKind::unsigned_integer, 8}, 3, false, Photometric::RGB};
}

// Checks each frame, and gives it one fragment. GDCM makes up the pixels that a damaged stream
// lacks, and fails on a frame with subsampled colours that spans several.
void prepare_jpegs(const Elements& elements, gdcm::Pixmap& pixmap) {
  std::vector<std::string> frames;
  for (const std::string_view fragment : elements.fragments(pixel_data)) {
    if (jpeg_format.matches(fragment)) frames.emplace_back();
    if (!frames.empty()) frames.back() += fragment;
  }
  if (frames.empty()) return;
  const gdcm::SmartPointer<gdcm::SequenceOfFragments> joined = new gdcm::SequenceOfFragments;
  for (const std::string& frame : frames) {
    require_whole_jpeg(frame);
    gdcm::Fragment fragment;
    fragment.SetByteValue(frame.data(), static_cast<uint32_t>(frame.size()));
    joined->AddFragment(fragment);
  }
  pixmap.GetDataElement().SetValue(*joined);
}

DicomPixels decompress(gdcm::PixmapReader& reader, const Elements& elements, int64_t count) {
  gdcm::Pixmap& pixmap = reader.GetPixmap();
  const gdcm::PixelFormat& format = pixmap.GetPixelFormat();
  const int64_t stored_bits = count * format.GetSamplesPerPixel() * format.GetBitsAllocated();
  if (stored_bits / 8 > max_image_bytes)
    throw BrokenImage("its pixels are over the limit of 2 GiB");
  const std::string_view stored = elements.bytes(pixel_data);
  const bool shares_chroma = pixmap.GetPhotometricInterpretation() == Photometric::YBR_FULL_422;
  if (!stored.empty() &&
      8 * std::ssize(stored) < (shares_chroma ? stored_bits * 2 / 3 : stored_bits))
    throw BrokenImage("damaged DICOM file: it has fewer pixels than its header says");
  DicomPixels pixels;
  if (format.GetBitsAllocated() == 1 && !stored.empty()) {
    pixels = {std::string(count, '\0'), {SampleKind::unsigned_integer, 8}};
    for (int64_t i = 0; i < count; ++i)
      pixels.bytes[i] = static_cast<char>(stored[i / 8] >> i % 8 & 1);
    return pixels;
  }
  // GDCM mixes up the bytes of deep colours in RLE.
  const gdcm::TransferSyntax& syntax = reader.GetFile().GetHeader().GetDataSetTransferSyntax();
  if (syntax == gdcm::TransferSyntax::RLELossless && format.GetSamplesPerPixel() > 1 &&
      format.GetBitsAllocated() > 8)
    refuse_syntax(reader);
  if (gdcm::JPEGCodec().CanDecode(syntax)) prepare_jpegs(elements, pixmap);
  pixels.bytes.resize(pixmap.GetBufferLength());
  if (!pixmap.GetBuffer(pixels.bytes.data())) refuse_syntax(reader);
  // Decoding corrects what the header has wrong.
  pixels.type = {elements.word(pixel_representation) == 1 ? SampleKind::signed_integer
                                                          : SampleKind::unsigned_integer,
                 static_cast<int>(std::bit_ceil<unsigned>(format.GetBitsAllocated()))};
  pixels.samples = format.GetSamplesPerPixel();
  pixels.is_planar = pixmap.GetPlanarConfiguration() == 1;
  pixels.colours = pixmap.GetPhotometricInterpretation();
  if (pixels.type.bits < 8 || pixels.type.bits > 64 || (pixels.samples != 1 && pixels.samples != 3))
    refuse_syntax(reader);
  // Of wider big-endian samples, it has swapped only the bytes within each 16 bits.
  if (syntax.GetSwapCode() == gdcm::SwapCode::BigEndian && pixels.type.bits > 16) {
    const size_t size = pixels.type.bits / 8;
    for (size_t i = 0; i + size <= pixels.bytes.size(); i += size) {
      for (size_t j = i; j < i + size; j += 2) std::swap(pixels.bytes[j], pixels.bytes[j + 1]);
      std::reverse(&pixels.bytes[i], &pixels.bytes[i + size]);
    }
  }
  if (pixels.colours == Photometric::PALETTE_COLOR) apply_palette(pixmap.GetLUT(), pixels);
  return pixels;
}

// GDCM does not take these for pixels.
DicomPixels floats_of(const Elements& elements) {
  if (elements.has(double_pixels))
    return {std::string(elements.bytes(double_pixels)), {SampleKind::floating, 64}};
  return {std::string(elements.bytes(float_pixels)), {SampleKind::floating, 32}};
}

void ycbcr_to_rgb(Raster& frame, int bits) {
  const float middle = std::exp2(bits - 1.0F);
  const auto level = [&](float value) {
    return std::clamp(std::round(value), 0.0F, 2 * middle - 1);
  };
  for (size_t i = 0; i < frame.values.size(); i += 3) {
    const float luma = frame.values[i];
    const float blue = frame.values[i + 1] - middle;
    const float red = frame.values[i + 2] - middle;
    frame.values[i] = level(luma + 1.402F * red);
    frame.values[i + 1] = level(luma - 0.344136F * blue - 0.714136F * red);
    frame.values[i + 2] = level(luma + 1.772F * blue);
  }
}

void decode_frames(std::string_view bytes, Raster& out, const UseSlice& use) {
  SoundPart source(bytes, max_image_bytes);
  std::istream stream(&source);
  gdcm::PixmapReader reader;
  reader.SetStream(stream);
  const bool is_read = reader.Read();
  const gdcm::File& file = reader.GetFile();
  const Elements elements(file.GetDataSet());
  const bool has_floats = elements.has(float_pixels) || elements.has(double_pixels);
  if (!has_floats && !elements.has(pixel_data))
    throw BrokenImage("damaged DICOM file: it is cut short or malformed, or has no pixels");
  if (!has_floats && !is_read) refuse_syntax(reader);
  const int64_t width = elements.word(image_columns).value_or(0);
  const int64_t height = elements.word(image_rows).value_or(0);
  check_size(width, height);
  const int frames = frames_in(elements);
  const int64_t area = width * height;
  const DicomPixels pixels =
      has_floats ? floats_of(elements) : decompress(reader, elements, area * frames);
  if (std::ssize(pixels.bytes) < area * frames * pixels.samples * (pixels.type.bits / 8))
    throw BrokenImage("damaged DICOM file: it has fewer pixels than its header says");

  const Greys greys(elements, pixels.type, pixels.colours == Photometric::MONOCHROME1);
  for (int frame = 0; frame < frames; ++frame) {
    out.reshape(width, height, pixels.samples, pixels.type.name());
    for (int band = 0; band < out.bands; ++band) {
      pixels.type.convert({reinterpret_cast<const uint8_t*>(pixels.bytes.data()),
                           frame * area * out.bands + band * (pixels.is_planar ? area : 1),
                           pixels.is_planar ? 1 : out.bands, &out.values[band], out.bands, area});
    }
    if (out.bands == 1) {
      greys.interpret(out, frame);
    } else if (pixels.colours == Photometric::YBR_FULL ||
               pixels.colours == Photometric::YBR_FULL_422) {
      ycbcr_to_rgb(out, pixels.type.bits);
    }
    use(out);
  }
}

// GDCM's exceptions, some of which are plain strings, tell of its own source, and not of the file.
template <auto Function, typename... Arguments>
auto with_plain_errors(Arguments... arguments) try {
  return Function(arguments...);
} catch (const Error&) {
  throw;
} catch (...) {
  throw BrokenImage("damaged DICOM file: its elements cannot be read");
}

}  // namespace
}  // namespace dicom

constexpr Format dicom_format{
    .name = "DICOM",
    .extensions = " dcm dicom ima ",
    .matches = dicom::is_dicom,
    .decode = decode_through_raster,
    .decode_raster = decode_only_slice,
    .may_be_deep = [](std::string_view) { return true; },
    .describe = dicom::with_plain_errors<dicom::describe_dicom, const FilePart&>,
    .decode_slices =
        dicom::with_plain_errors<dicom::decode_frames, std::string_view, Raster&, const UseSlice&>};

}  // namespace swav::image
