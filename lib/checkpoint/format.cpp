#include "checkpoint/format.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <ranges>
#include <system_error>

#include <fmt/ranges.h>

#include "base/hash.h"
#include "base/text.h"

namespace swav::checkpoint {
namespace {

constexpr std::string_view file_prefix = "step-";
constexpr std::string_view reserved_prefix = "swav.";
constexpr auto version_key = "swav.checkpoint";
constexpr auto step_key = "swav.step";
constexpr auto config_key = "swav.config";
constexpr auto model_key = "swav.model_tensors";
constexpr auto milestone_key = "swav.milestone";
constexpr auto data_checksum_key = "swav.data_checksum";
constexpr auto header_checksum_key = "swav.header_checksum";

std::optional<int64_t> leading_number(std::string_view text) {
  int64_t number = 0;
  const auto result = std::from_chars(text.begin(), text.end(), number);
  return result.ec == std::errc() && number >= 0 ? std::optional(number) : std::nullopt;
}

std::string hex(uint64_t checksum) { return fmt::format("{:016x}", checksum); }

std::string checksum_of(formats::Header header) {
  header.metadata.erase(header_checksum_key);
  return hex(hash(header.json()));
}

std::string value_at(const formats::Header& header, std::string_view key) {
  const auto found = header.metadata.find(key);
  return found == header.metadata.end() ? "" : found->second;
}

}  // namespace

fs::path checkpoint_folder(const fs::path& run) { return run / "checkpoints"; }

fs::path checkpoint_path(const fs::path& run, int64_t step) {
  return checkpoint_folder(run) / fmt::format("{}{:08}.safetensors", file_prefix, step);
}

fs::path best_path(const fs::path& run) { return checkpoint_folder(run) / "best.safetensors"; }

std::vector<int64_t> saved_steps(const fs::path& run) {
  std::vector<int64_t> steps;
  std::error_code error;
  for (const fs::path& file : fs::directory_iterator(checkpoint_folder(run), error)) {
    const std::string name = file.filename();
    if (!name.starts_with(file_prefix)) continue;
    const auto step = leading_number(name.substr(file_prefix.size()));
    if (step && checkpoint_path(run, *step).filename() == name) steps.push_back(*step);
  }
  // A folder that cannot be listed is not an empty one: the run must not start over.
  if (error && error != std::errc::no_such_file_or_directory) {
    throw InputError("cannot list {}: {}; check the path and its permissions",
                     checkpoint_folder(run).string(), error.message());
  }
  if (std::error_code none; error && fs::is_symlink(checkpoint_folder(run), none)) {
    throw InputError(
        "{} links to {}, which is out of reach; mount it, or remove the link to start the run "
        "again",
        checkpoint_folder(run).string(), fs::read_symlink(checkpoint_folder(run)).string());
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

void write_checkpoint(AtomicFile& file, const formats::Tensors& tensors, const Contents& contents) {
  Hasher hasher;
  for (const auto& [name, tensor] : tensors) {
    if (!formats::is_finite(tensor))
      throw Error("{} holds NaN or infinity; resume with a lower optim.lr or precision=fp32", name);
    hasher.add(formats::bytes_of(tensor));
  }
  formats::Metadata metadata;
  for (const auto& [key, text] : contents.info.metadata) metadata[key] = percent_encode(text);
  metadata[version_key] = std::to_string(format_version);
  metadata[step_key] = std::to_string(contents.info.step);
  metadata[config_key] = percent_encode(contents.info.config);
  metadata[model_key] = fmt::format("{}", fmt::join(contents.model_names, " "));
  metadata[milestone_key] = contents.is_milestone ? "true" : "false";
  metadata[data_checksum_key] = hex(hasher.value());
  metadata[header_checksum_key] = checksum_of(formats::Header::of(tensors, metadata));
  formats::write_safetensors(file, tensors, metadata);
}

bool is_checkpoint(const formats::Header& header) {
  return std::ranges::any_of(header.metadata | std::views::keys,
                             [](const auto& key) { return key.starts_with(reserved_prefix); });
}

Contents read_contents(const formats::Header& header, const fs::path& path) {
  if (!is_checkpoint(header)) {
    throw InputError("{} is not a checkpoint; to start from its weights, set model.init",
                     path.string());
  }
  // The version comes first, since a later one may compute its checksums in another way.
  const int64_t version = leading_number(value_at(header, version_key)).value_or(0);
  if (version > format_version) {
    throw NewerFormat(
        "{} has checkpoint format {}, and this swav-train reads up to format {}; use a newer "
        "release",
        path.string(), version, format_version);
  }
  const auto step = leading_number(value_at(header, step_key));
  if (!step || value_at(header, header_checksum_key) != checksum_of(header))
    throw InputError("{} is damaged: its header does not match its checksum", path.string());

  Contents contents{.info = {.step = *step, .config = percent_decode(value_at(header, config_key))},
                    .is_milestone = value_at(header, milestone_key) == "true"};
  for (const auto& [key, text] : header.metadata) {
    if (!key.starts_with(reserved_prefix)) contents.info.metadata[key] = percent_decode(text);
  }
  const std::string model_names = value_at(header, model_key);
  for (const auto name : std::views::split(model_names, ' '))
    contents.model_names.emplace(name.begin(), name.end());
  return contents;
}

void verify(const formats::SafetensorsFile& file) {
  read_contents(file.header(), file.path());
  if (value_at(file.header(), data_checksum_key) != hex(file.hash_data()))
    throw InputError("{} is damaged: its data does not match its checksum", file.path().string());
}

}  // namespace swav::checkpoint
