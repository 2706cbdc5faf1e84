#include "outputs/outputs.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/listing.h"

namespace swav::commands {
namespace {

bool is_there(const fs::path& file) {
  std::error_code absent;
  return fs::exists(fs::symlink_status(file, absent));
}

// Through any links, both of a folder and of the file itself.
fs::path real_path(const fs::path& file) {
  std::error_code absent;
  return fs::weakly_canonical(fs::absolute(file, absent), absent);
}

// A link has its own, whatever becomes of the file that it leads to.
uint64_t own_stamp(const fs::path& file) {
  struct stat status{};
  if (lstat(file.c_str(), &status) != 0) return 0;
  return status.st_ino ^
         static_cast<uint64_t>(status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec);
}

}  // namespace

Outputs::Outputs(fs::path folder, const std::vector<fs::path>& inputs)
    : folder_(folder.empty() ? "." : std::move(folder)) {
  for (const fs::path& input : inputs) {
    if (!input.empty()) inputs_.insert(real_path(input));
  }
  const fs::path real = real_path(folder_ / "file").parent_path();
  if (real.filename() == "checkpoints" && is_there(real.parent_path() / "metrics.jsonl"))
    throw InputError("{} holds a run's checkpoints; choose another output", folder_.string());
}

Outputs::~Outputs() {
  try {
    if (!claims_.empty()) change_manifest(folder_, [&](Manifest& manifest) { record(manifest); });
  } catch (const std::exception& error) {
    log::warn("the outputs are complete, but their manifest was not updated: {}", error.what());
  }
}

void Outputs::claim(const std::vector<std::string>& names, std::string_view header) {
  const Manifest before = read_manifest(folder_);
  std::vector<bool> needs_backup;
  needs_backup.reserve(names.size());
  for (const std::string& name : names) needs_backup.push_back(check(name, before, header));
  make_folder(folder_);
  for (size_t i = 0; i < names.size(); ++i) {
    fs::path backup = needs_backup[i] ? back_up(names[i]) : fs::path();
    claims_.insert({names[i], {own_stamp(folder_ / names[i]), std::move(backup)}});
  }
  change_manifest(folder_, [&](Manifest& manifest) {
    for (const std::string& name : names) manifest[name].is_pending = true;
  });
}

bool Outputs::check(const std::string& name, const Manifest& manifest,
                    std::string_view header) const {
  const fs::path file = (folder_ / name).lexically_normal();
  if (!is_there(file) || claims_.contains(name)) return false;
  const auto entry = manifest.find(name);
  const bool is_listed = entry != manifest.end();
  const bool is_link = fs::is_symlink(file);
  if (inputs_.contains(real_path(file)))
    throw InputError("{} is an input of this command; choose another output", file.string());
  if (!is_link && !fs::is_regular_file(file))
    throw InputError("{} is a folder or a device; choose another output", file.string());
  if ((is_listed && entry->second.digest == digest_of(file)) || (!is_link && fs::is_empty(file)))
    return false;
  if (is_listed && !entry->second.is_pending) {
    throw InputError(
        "{} has been changed since swav-train wrote it; move or remove it, or choose another "
        "output",
        file.string());
  }
  if (looks_like_output(folder_, name, header)) return !is_link;
  throw InputError(
      "{} exists, and is not as swav-train writes it; move or remove it, or choose another output",
      file.string());
}

fs::path Outputs::back_up(const std::string& name) const {
  fs::path backup = folder_ / backup_folder / name;
  for (int attempt = 2; is_there(backup); ++attempt)
    backup = folder_ / backup_folder / std::to_string(attempt) / name;
  make_folder(backup.parent_path());
  std::error_code error;
  fs::create_hard_link(folder_ / name, backup, error);
  if (error) fs::copy_file(folder_ / name, backup, error);
  if (error) throw_write_error(backup, error.value());
  return backup;
}

void Outputs::record(Manifest& manifest) {
  const bool has_failed = std::uncaught_exceptions() > exceptions_;
  dataset::NameSample kept;
  for (const auto& [name, claim] : claims_) {
    const fs::path file = folder_ / name;
    ManifestEntry& written = manifest[name];
    if (own_stamp(file) == claim.stamp) {
      written.is_pending = false;
    } else if (!has_failed && is_there(file)) {
      written = {digest_of(file)};
    }
    if (!is_there(file) || (written.digest == 0 && !written.is_pending)) manifest.erase(name);
    if (claim.backup.empty()) continue;
    if (!is_there(file) || digest_of(claim.backup) != digest_of(file)) {
      kept.add(name);
      continue;
    }
    // The file, and then the folders that it leaves empty.
    std::error_code not_empty;
    for (fs::path part = claim.backup; part != folder_ && fs::remove(part, not_empty);)
      part = part.parent_path();
  }
  if (kept.count() == 0) return;
  log::warn("kept {} in {}, with no record of whether it was edited: {}",
            count_of(kept.count(), "earlier file"), (folder_ / backup_folder).string(),
            kept.text());
}

OutputFile::OutputFile(const fs::path& file, const std::vector<fs::path>& inputs)
    : Outputs(file.parent_path(), inputs) {
  if (file.filename().empty()) throw InputError("{} is a folder; name a file", file.string());
  claim({file.filename()});
}

}  // namespace swav::commands
