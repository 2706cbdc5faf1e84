#include "tools/outlets.h"

#include <map>
#include <set>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/boxes.h"
#include "dataset/listing.h"

namespace swav::tools {
namespace {

// The file's stem. Images that share one keep their folders too, and then a number.
void choose_stems(std::vector<methods::Outlet>& outlets, const dataset::ImageSet& images) {
  std::vector<fs::path> names;
  std::map<std::string, int64_t> uses;
  for (int64_t image = 0; image < images.size(); ++image) {
    const std::string name = images.name(image);
    const std::string position = images.position(image);
    fs::path plain;
    for (const fs::path& part :
         fs::path(name.substr(0, name.size() - position.size())).relative_path()) {
      if (part != ".." && part != ".") plain /= part;
    }
    ++uses[lowercase(
        names.emplace_back(plain.replace_extension() += position).filename().string())];
  }
  std::set<std::string> taken;
  for (size_t image = 0; image < names.size(); ++image) {
    fs::path& stem = outlets[image].stem;
    stem = uses[lowercase(names[image].filename().string())] > 1 ? names[image]
                                                                 : names[image].filename();
    while (!taken.insert(lowercase(stem.string())).second) stem += fmt::format("-{}", image);
  }
}

// Stems that are all different numbers, as COCO's own are, or else the places from 1.
void number_images(std::vector<methods::Outlet>& outlets) {
  std::set<int> numbers;
  for (const methods::Outlet& outlet : outlets) {
    if (const std::optional<int> number = parse_int(outlet.stem.string())) numbers.insert(*number);
  }
  for (int place = 1; methods::Outlet& outlet : outlets) {
    outlet.id = std::to_string(
        numbers.size() == outlets.size() ? parse_int(outlet.stem.string()).value_or(0) : place);
    ++place;
  }
}

void take_ids(std::vector<methods::Outlet>& outlets, const dataset::ImageSet& images,
              const fs::path& file) {
  const dataset::Annotations coco = dataset::read_coco(file);
  dataset::Examples unlisted;
  for (size_t image = 0; const int64_t place : dataset::pair_with_coco(images, coco)) {
    methods::Outlet& outlet = outlets[image++];
    if (place >= 0) {
      outlet.id = coco.images[place].id;
      outlet.file_name = coco.images[place].file;
    } else {
      outlet.id = json_string(outlet.file_name);
      unlisted.add(outlet.file_name);
    }
  }
  log::info("the images have their ids from {}", file.string());
  if (unlisted.count() > 0)
    log::warn("{} lacks {}, whose names stand for ids: {}", file.string(),
              count_of(unlisted.count(), "image"), unlisted.text());
}

}  // namespace

std::vector<methods::Outlet> plan_outlets(const PredictRequest& request,
                                          const dataset::ImageSet& images, bool needs_ids) {
  std::error_code absent;
  if (fs::exists(request.folder / "masks", absent) &&
      !fs::is_empty(request.folder / "masks", absent) &&
      !fs::exists(request.folder / "overlays", absent))
    throw InputError("{} has masks that are no predictions; choose another output",
                     request.folder.string());
  std::vector<methods::Outlet> outlets;
  outlets.reserve(images.size());
  for (int64_t image = 0; image < images.size(); ++image)
    outlets.push_back({.folder = request.folder, .file_name = images.name(image)});
  choose_stems(outlets, images);
  if (!needs_ids) return outlets;
  number_images(outlets);
  if (request.targets) {
    if (!fs::is_directory(*request.targets, absent)) take_ids(outlets, images, *request.targets);
  } else if (const std::optional<fs::path> beside = dataset::find_box_files(images);
             beside && fs::is_regular_file(*beside, absent)) {
    take_ids(outlets, images, *beside);
  }
  return outlets;
}

}  // namespace swav::tools
