#include <map>
#include <set>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/annotations/boxes/boxes.h"
#include "dataset/listing.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/labels.h"
#include "image/format.h"
#include "predict/predict.h"

namespace swav::commands {
namespace {

// The file's stem. Images that share one keep their folders too, and then a number.
void choose_stems(std::vector<eval::OutputPaths>& paths, const dataset::ImageSet& images) {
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
        names.emplace_back(image::without_extension(plain) += position).filename().string())];
  }
  std::set<std::string> taken;
  for (size_t image = 0; image < names.size(); ++image) {
    fs::path& stem = paths[image].stem;
    stem = uses[lowercase(names[image].filename().string())] > 1 ? names[image]
                                                                 : names[image].filename();
    while (!taken.insert(lowercase(stem.string())).second) stem += fmt::format("-{}", image);
  }
}

// Stems that are all different numbers, as COCO's own are, or else the places from 1.
void number_images(std::vector<eval::OutputPaths>& paths) {
  std::set<int> numbers;
  for (const eval::OutputPaths& own : paths) {
    if (const std::optional<int> number = parse_int(own.stem.string())) numbers.insert(*number);
  }
  for (int place = 1; eval::OutputPaths& own : paths) {
    own.id = std::to_string(
        numbers.size() == paths.size() ? parse_int(own.stem.string()).value_or(0) : place);
    ++place;
  }
}

// A class that the file lacks has its name for an id. Of two with one name, Roboflow's first is
// void.
std::map<std::string, std::string> category_ids(const std::vector<std::string>& classes,
                                                const dataset::Annotations& coco) {
  std::map<std::string, std::string> theirs;
  for (const dataset::Category& category : coco.categories)
    theirs[dataset::class_key(category.name)] = category.id;
  std::map<std::string, std::string> ids;
  for (const std::string& name : classes) {
    const auto found = theirs.find(dataset::class_key(name));
    ids[name] = found == theirs.end() ? json_string(name) : found->second;
  }
  return ids;
}

void take_ids(std::vector<eval::OutputPaths>& paths, const dataset::ImageSet& images,
              const std::vector<std::string>& classes, const fs::path& file) {
  if (lowercase(file.extension().native()) == ".xml") return;  // CVAT's has no ids for classes.
  const dataset::Annotations coco = dataset::read_coco(file);
  const auto ids =
      std::make_shared<std::map<std::string, std::string>>(category_ids(classes, coco));
  dataset::NameSample unlisted;
  for (size_t image = 0; const int64_t place : dataset::pair_with_listed(images, coco, file)) {
    eval::OutputPaths& own = paths[image++];
    own.category_ids = ids;
    if (place >= 0) {
      own.id = coco.images[place].id;
      own.file_name = coco.images[place].file;
    } else {
      own.id = json_string(own.file_name);
      unlisted.add(own.file_name);
    }
  }
  log::info("the images and the categories have their ids from {}", file.string());
  if (unlisted.count() > 0)
    log::warn("{} lacks {}, whose names stand for ids: {}", file.string(),
              count_of(unlisted.count(), "image"), unlisted.text());
}

void add_georeferencing(std::vector<eval::OutputPaths>& paths, const dataset::ImageSet& images) {
  for (int64_t image = 0; image < images.size(); ++image) {
    if (!images.position(image).empty()) continue;
    try {
      images.open_file(image, [&](const image::FilePart& part) {
        paths[image].place = image::read_georeferencing(part);
      });
    } catch (const image::BrokenImage&) {
      continue;  // The prediction pass warns of it.
    }
  }
}

}  // namespace

std::vector<eval::OutputPaths> plan_output_paths(const PredictRequest& request,
                                                 const dataset::ImageSet& images,
                                                 const eval::DenseHead& head) {
  std::vector<eval::OutputPaths> paths;
  paths.reserve(images.size());
  for (int64_t image = 0; image < images.size(); ++image)
    paths.push_back({.folder = request.folder, .file_name = images.name(image)});
  choose_stems(paths, images);
  if (head.list_file().empty()) {
    add_georeferencing(paths, images);
    return paths;
  }
  const std::vector<std::string>& classes = head.outputs.classes;
  number_images(paths);
  if (request.targets) {
    if (!dataset::storage::is_folder(*request.targets))
      take_ids(paths, images, classes, *request.targets);
  } else if (const std::optional<fs::path> beside = dataset::find_box_list(images)) {
    take_ids(paths, images, classes, *beside);
  }
  return paths;
}

}  // namespace swav::commands
