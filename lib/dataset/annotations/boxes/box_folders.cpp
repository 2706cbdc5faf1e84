// Box files that are one to an image: VOC's, YOLO's and labelme's.

#include <algorithm>
#include <map>
#include <set>

#include "base/counter.h"
#include "base/text.h"
#include "base/url.h"
#include "dataset/annotations/boxes/box_formats.h"
#include "dataset/listing.h"
#include "dataset/sources/storage.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr int levels_above_labels = 2;

bool is_yolo(const fs::path& file) { return image::has_extension(file.native(), " txt "); }

// Reads files of any of the formats into one list of classes.
class FolderReader {
 public:
  explicit FolderReader(const std::vector<Place>& places) {
    for (const Place& place : places)
      roots_.insert((absolute_path(place.folder) / "").lexically_normal().parent_path());
  }

  Annotation read(const fs::path& file) {
    if (is_yolo(file)) return read_numbered(file);
    has_named_boxes_ = true;
    return (image::has_extension(file.native(), " xml ") ? read_voc : read_labelme)(file, classes_);
  }

  void name_classes(Annotations& all) const {
    const std::vector<std::string>& names = classes_.names();
    if (!nameless_.empty() && (has_named_boxes_ || !names.empty()))
      throw InputError(
          "{} has only numbers for its classes, while other box files have names; put a "
          "classes.txt beside it",
          nameless_.string());
    if (has_named_boxes_) {
      sort_categories(all, classes_);
      return;
    }
    for (int number = 0; number < std::max<int64_t>(std::ssize(names), nameless_classes_);
         ++number) {
      const std::string id = std::to_string(number);
      all.categories.push_back({names.empty() ? id : names[number], id});
    }
  }

 private:
  struct Names {
    YoloSet set;
    std::vector<int> numbers;  // in classes_
  };

  // The nearest, from the file's folder up to a little above the folder that was searched.
  const Names& names_for(const fs::path& folder) {
    const auto [entry, is_new] = names_.try_emplace(folder);
    Names& names = entry->second;
    if (!is_new) return names;
    fs::path place = folder;
    for (int above = 0; above <= levels_above_labels && names.set.file.empty();
         place = place.parent_path()) {
      const auto [known, is_unread] = sets_.try_emplace(place);
      if (is_unread) known->second = YoloSet::in(place);
      names.set = known->second;
      above += above > 0 || roots_.contains(place) || place == place.parent_path();
    }
    for (const std::string& name : names.set.names)
      names.numbers.push_back(classes_.number_of(name));
    return names;
  }

  Annotation read_numbered(const fs::path& file) {
    const Names& names = names_for(file.parent_path().lexically_normal());
    Annotation own = read_yolo(file, names.set.has_keypoints);
    const size_t count = names.numbers.empty() ? max_box_classes : names.numbers.size();
    for (Box& box : own.boxes) {
      if (std::cmp_greater_equal(box.label, count)) {
        throw InputError("{} has the class {}, but the names end at {}; add it to {}",
                         file.string(), box.label, count - 1,
                         names.numbers.empty() ? "a classes.txt" : names.set.file.string());
      }
      if (!names.numbers.empty()) {
        box.label = names.numbers[box.label];
      } else {
        nameless_ = file;
        nameless_classes_ = std::max(nameless_classes_, box.label + 1);
      }
    }
    return own;
  }

  std::set<fs::path> roots_;
  std::map<fs::path, YoloSet> sets_;
  std::map<fs::path, Names> names_;
  ClassNames classes_;
  bool has_named_boxes_ = false;
  fs::path nameless_;
  int nameless_classes_ = 0;
};

bool has_yolo_boxes(const fs::path& file) try {
  return is_yolo(file) && !read_yolo(file).boxes.empty();
} catch (const InputError&) {
  return false;
}

// The stems of all that lies beside the images, in the set or not.
std::set<std::string> stems_beside(const ImageSet& images) {
  std::set<fs::path> folders;
  for (int64_t image = 0; image < images.size(); ++image)
    folders.insert(images.file(image).parent_path());
  std::set<std::string> stems;
  for (const fs::path& folder : folders) {
    for (const storage::Entry& entry : storage::list(folder, /*follows_links=*/false).entries) {
      if (image::format_of_name(entry.name)) stems.insert(PathKey(entry.name, false).name);
    }
  }
  return stems;
}

// For YOLO, an image without a file has no objects. That is in doubt beside a file without an
// image, unless its image is in another list, or its whole folder is for other images.
void refuse_doubtful_background(const ImageSet& images, const Pairing& pairing) {
  const auto lone = std::ranges::find(pairing.files, fs::path());
  if (lone == pairing.files.end() || pairing.lone_files.empty()) return;
  const auto folder_of = [](const fs::path& file) {
    const PathKey key(absolute_path(file).native(), false);
    return key.folders.empty() ? "" : key.folders[0];
  };
  std::set<std::string> folders;
  for (int64_t image = 0; image < images.size(); ++image)
    folders.insert(
        folder_of(pairing.files[image].empty() ? images.file(image) : pairing.files[image]));
  const std::set<std::string> stems = stems_beside(images);
  for (const fs::path& file : pairing.lone_files) {
    if (!folders.contains(folder_of(file)) || stems.contains(PathKey(file.native(), false).name) ||
        !has_yolo_boxes(file))
      continue;
    throw InputError(
        "{} has no box file, which would mean no objects, but {} has boxes and no image; rename "
        "that file or remove it, or give the image an empty one",
        images.name(lone - pairing.files.begin()), file.string());
  }
}

}  // namespace

std::vector<std::string> box_files_below(const fs::path& folder) {
  std::vector<std::string> names = files_below(folder, " xml txt json ");
  std::erase_if(names, [&](const fs::path& name) {
    if (!image::has_extension(name.native(), " json "))
      return name.filename() == "classes.txt" || name.filename() == "annotations.xml";
    const std::string start = storage::read_start(folder / name);
    return !contains(start, "\"shapes\"") && !contains(start, "\"flags\"");
  });
  std::map<std::string, int64_t> counts;
  const auto kind = [](const fs::path& name) { return lowercase(name.extension().native()); };
  for (const std::string& name : names) ++counts[kind(name)];
  // Of equally common ones, XML comes first.
  std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) {
    return std::pair(counts.at(kind(name)), kind(name));
  });
  return names;
}

Annotations read_box_folders(const ImageSet& images, const std::vector<Place>& places,
                             bool keeps_outlines, std::vector<int64_t>& listed) {
  const Pairing pairing = pair_files(images, places, box_files_below, "box file");
  const bool has_background = std::ranges::all_of(
      pairing.files, [](const fs::path& file) { return file.empty() || is_yolo(file); });
  if (has_background) refuse_doubtful_background(images, pairing);
  Annotations all{.notes = pairing.notes};
  FolderReader reader(places);
  Counter counter("reading the boxes of", images.size());
  for (const fs::path& file : pairing.files) {
    listed.push_back(file.empty() && !has_background ? -1 : std::ssize(all.images));
    if (file.empty() && has_background) all.images.emplace_back();
    if (file.empty()) continue;
    all.images.push_back(reader.read(file));
    all.images.back().file = file.filename();
    if (!keeps_outlines) drop_outlines(all.images.back());
    counter.show(std::ssize(listed));
  }
  reader.name_classes(all);
  return all;
}

}  // namespace swav::dataset
