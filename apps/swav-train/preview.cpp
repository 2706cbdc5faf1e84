#include <algorithm>

#include "apps/swav-train/arguments.h"
#include "apps/swav-train/commands.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "outputs/outputs.h"
#include "outputs/pictures.h"
#include "train/job.h"

namespace swav::app {
namespace {

struct PreviewArguments {
  ConfigArguments config;
  fs::path file = "crops.png";
  int count = 8;
};

void run_preview(const PreviewArguments& arguments) {
  const std::string extension = lowercase(arguments.file.extension().string());
  if (extension != ".png" && extension != ".jpg")
    throw InputError("cannot tell a format from {}; end it in .png or .jpg",
                     arguments.file.string());
  const train::Settings settings = train::read_settings(arguments.config.load());
  const dataset::ImageSet images = train::open_images(settings);
  for (const std::string& note : images.notes()) log::warn("{}", note);
  if (!images.reading().is_rgb()) log::info("{}", images.reading().false_colour_note());
  const int64_t count = std::min<int64_t>(arguments.count, images.size());
  const loader::Rows rows = loader::Sampler(settings.seed, images.size(), count).rows(0);
  const image::Image sheet = commands::crop_sheet(images, settings.augment, settings.seed, rows);
  const commands::OutputFile output(arguments.file, {images.source()});
  write_atomically(arguments.file, image::encode(sheet, extension));
  log::info("wrote the run's first {}, each beside its crops, to {}", count_of(count, "image"),
            arguments.file.string());
}

}  // namespace

void add_preview(CLI::App& app) {
  auto [command, arguments] = add_command<PreviewArguments>(
      app, "preview", "Draw images beside what the network will see", run_preview);
  arguments.config.add_to(command);
  command.add_option("-o,--output", arguments.file, "A .png or .jpg file")
      ->type_name("FILE")
      ->capture_default_str();
  add_number(command, "-n,--count", arguments.count, 1, 256, "How many images");
}

}  // namespace swav::app
