#include "score/training_images.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "config/node.h"
#include "storage/cache_note.h"
#include "train/job.h"

namespace swav::commands {
namespace {

// It goes by the file's bytes, so the file may be moved or renamed.
CacheNote run_note(const fs::path& exported) { return {"runs", hash(read_file(exported))}; }

// The run's working directory, a zero byte, and its config. It is empty if they are unknown.
std::string run_of(const fs::path& file, const std::optional<std::string>& config,
                   const fs::path& working_directory) try {
  return config ? working_directory.native() + '\0' + *config : run_note(file).read();
} catch (const Error&) {
  return "";
}

}  // namespace

void remember_run(const weights::Weights& source, const fs::path& exported) try {
  const std::string run = run_of(source.file, source.config, source.working_directory);
  if (!run.empty()) run_note(exported).write(run);
} catch (const Error& error) {
  log::info("eval will not find this model's training images: {}", error.what());
}

std::optional<dataset::ImageSet> find_training_images(const model::Model& model, bool warns,
                                                      const dist::World& world) {
  std::string run;
  world.on_lead([&] { run = run_of(model.file, model.run_config, model.working_directory); });
  run = world.gather_text(run).front();
  const size_t gap = run.find('\0');
  if (gap == std::string::npos) return std::nullopt;
  std::optional<dataset::ImageSet> images;
  try {
    train::use_saved_settings(
        config::parse_yaml(run.substr(gap + 1), model.file.string()), run.substr(0, gap),
        [&](const train::Settings& settings) { images = train::open_images(settings); });
  } catch (const InputError& error) {
    if (warns) {
      log::warn(
          "cannot look for training images among the test images, so the score may be too high: {}",
          error.what());
    }
  }
  return images;
}

}  // namespace swav::commands
