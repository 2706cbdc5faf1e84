// Finding box files, telling their format, and pairing them with images.

#include <algorithm>
#include <fstream>

#include "base/counter.h"
#include "base/text.h"
#include "dataset/boxes.h"
#include "dataset/labels.h"
#include "dataset/pairing.h"

namespace swav::dataset {
namespace {

constexpr auto box_folders =
    std::to_array<std::string_view>({"Annotations", "labels", "annotations"});
constexpr size_t most_classes = 10'000;

bool starts_as_xml(const fs::path& file) {
  return trim(decode_text(read_file(file, 16 << 20), file.native())).starts_with('<');
}

// Numbers the classes in sorted order, so that the order of the files does not matter.
void sort_categories(Annotations& all) {
  std::vector<std::string> names;
  names.reserve(all.categories.size());
  for (const Category& category : all.categories) names.push_back(category.name);
  const std::vector<std::string> sorted = sorted_classes(names);
  for (Annotation& own : all.images) {
    for (Box& box : own.boxes)
      box.label = static_cast<int>(std::ranges::find(sorted, names[box.label]) - sorted.begin());
  }
  for (size_t i = 0; i < sorted.size(); ++i) all.categories[i] = {sorted[i], std::to_string(i + 1)};
  note_odd_classes(sorted, all.notes);
}

void name_yolo_classes(Annotations& all, const fs::path& folder) {
  all.categories = find_yolo_names(folder);
  const bool has_names = !all.categories.empty();
  for (const Annotation& own : all.images) {
    for (const Box& box : own.boxes) {
      if (box.label >= std::ssize(all.categories) &&
          (has_names || std::cmp_greater(box.label, most_classes))) {
        throw InputError(
            "{} has the class {}, but the names end at {}; add it to classes.txt or the YAML "
            "file's `names`",
            (folder / own.file).string(), box.label, std::ssize(all.categories) - 1);
      }
      while (box.label >= std::ssize(all.categories))
        all.categories.push_back(
            {std::to_string(all.categories.size()), std::to_string(all.categories.size())});
    }
  }
}

// Fills `places` with each image's among the result's, or -1.
Annotations read_folder(const ImageSet& images, const fs::path& folder,
                        std::vector<int64_t>& places) {
  std::vector<std::string> names = files_below(folder, " xml ");
  std::vector<std::string> texts = files_below(folder, " txt ");
  std::erase_if(texts, [](const fs::path& name) { return name.filename() == "classes.txt"; });
  if (texts.size() > names.size()) names = std::move(texts);
  const Pairing pairing = pair_by_stem(images, folder, names, "box file");
  const bool is_voc = starts_as_xml(folder / names[std::ranges::max(pairing.files)]);
  Annotations all{.notes = pairing.notes};
  Counter counter("reading the boxes of", images.size());
  for (const int64_t file : pairing.files) {
    // For YOLO, an image without a file has no objects.
    places.push_back(file < 0 && is_voc ? -1 : std::ssize(all.images));
    if (file < 0 && !is_voc) all.images.emplace_back();
    if (file < 0) continue;
    all.images.push_back(is_voc ? read_voc(folder / names[file], all.categories)
                                : read_yolo(folder / names[file]));
    all.images.back().file = names[file];
    counter.show(std::ssize(places));
  }
  if (is_voc) {
    sort_categories(all);
  } else {
    name_yolo_classes(all, folder);
  }
  return all;
}

void note_unpaired(const ImageSet& images, const fs::path& file, const std::vector<int64_t>& places,
                   Annotations& coco) {
  std::vector<bool> is_used(coco.images.size());
  Examples unlisted;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (places[image] < 0) unlisted.add(images.name(image));
    if (places[image] >= 0) is_used[places[image]] = true;
  }
  if (unlisted.count() == images.size()) {
    throw InputError(
        "{} lists no image of {}, such as {}{}; check both paths", file.string(),
        images.source().string(), images.name(0),
        coco.images.empty() ? "" : ": it has names such as " + excerpt(coco.images[0].file));
  }
  Examples absent;
  for (size_t i = 0; i < is_used.size(); ++i) {
    if (!is_used[i]) absent.add(coco.images[i].file);
  }
  if (unlisted.count() > 0)
    coco.notes.push_back(fmt::format("left out {} that {} does not list: {}",
                                     count_of(unlisted.count(), "image"), file.string(),
                                     unlisted.text()));
  if (absent.count() > 0)
    coco.notes.push_back(fmt::format("{} lists {} that {} lacks: {}", file.string(),
                                     count_of(absent.count(), "image"), images.source().string(),
                                     absent.text()));
}

// Drops the empty boxes, and counts those and the ones that will be clipped.
void check_boxes(std::vector<Annotation>& all, std::vector<std::string>& notes) {
  Examples empty;
  Examples clipped;
  for (Annotation& own : all) {
    const double right = own.width > 0 ? own.width : INFINITY;
    const double bottom = own.height > 0 ? own.height : INFINITY;
    std::erase_if(own.boxes, [&](const Box& box) {
      const Box within = box.clipped(right, bottom);
      // A VOC file's size may be wrong, so that alone drops nothing.
      if (box.width <= 0 || box.height <= 0 ||
          (own.unit != Annotation::Unit::own_pixels && within.width * within.height <= 0)) {
        empty.add(own.file);
        return true;
      }
      if (within.width < 0.99 * box.width || within.height < 0.99 * box.height)
        clipped.add(own.file);
      return false;
    });
  }
  const auto count = [](const Examples& boxes) {
    return fmt::format("{} {}", with_commas(boxes.count()), boxes.count() == 1 ? "box" : "boxes");
  };
  if (empty.count() > 0)
    notes.push_back(fmt::format("left out {} as empty, in {}", count(empty), empty.text()));
  if (clipped.count() > 0)
    notes.push_back(fmt::format("clipped {} to the image, in {}", count(clipped), clipped.text()));
}

void follow_categories(Boxes& boxes, const std::vector<Category>& known, const fs::path& source) {
  std::vector<int> numbers;
  for (const Category& own : boxes.categories) {
    auto found = std::ranges::find_if(
        known, [&](const Category& other) { return other.name == own.name && other.id == own.id; });
    if (found == known.end()) found = std::ranges::find(known, own.name, &Category::name);
    numbers.push_back(found == known.end() ? -1 : static_cast<int>(found - known.begin()));
  }
  for (Annotation& own : boxes.annotations) {
    for (Box& box : own.boxes) {
      if (numbers[box.label] < 0)
        throw InputError(
            "{} has the class `{}`, as in {}, and training has not; rename or remove it",
            source.string(), excerpt(boxes.categories[box.label].name), own.file);
      box.label = numbers[box.label];
    }
  }
  boxes.categories = known;
}

bool starts_as_coco(const fs::path& file) {
  std::string start(1 << 20, '\0');
  start.resize(
      std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  std::erase(start, '\0');  // as in UTF-16
  return start.find("\"images\"") != std::string::npos ||
         start.find("\"annotations\"") != std::string::npos;
}

// The one COCO file in `folder`, or of several the one that has `split` in its name.
std::optional<fs::path> coco_file_in(const fs::path& folder, const std::string& split) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(folder, absent)) {
    if (lowercase(file.extension().native()) == ".json" &&
        !file.filename().native().starts_with('.') && starts_as_coco(file))
      files.push_back(file);
  }
  for (const std::string& part : {split, std::string("instances")}) {
    if (files.size() > 1)
      std::erase_if(files, [&](const fs::path& file) {
        return file.stem().native().find(part) == std::string::npos;
      });
  }
  return files.size() == 1 ? std::optional(files[0]) : std::nullopt;
}

bool has_box_files(const fs::path& folder) { return !files_below(folder, " xml txt ").empty(); }

}  // namespace

std::optional<fs::path> find_box_files(const ImageSet& images) {
  std::vector<fs::path> places = places_beside(images, box_folders);
  const fs::path own =
      fs::absolute(images.file(0).empty() ? images.source() : images.file(0)).parent_path();
  for (const fs::path& folder :
       {own.parent_path() / "annotations", own.parent_path().parent_path() / "annotations", own}) {
    if (const std::optional<fs::path> file = coco_file_in(folder, own.filename())) return file;
  }
  places.push_back(own);
  const auto found = std::ranges::find_if(places, has_box_files);
  return found == places.end() ? std::nullopt : std::optional(*found);
}

std::vector<int64_t> pair_with_coco(const ImageSet& images, const Annotations& coco) {
  // Either may have folders that the other lacks, so names are compared by their ends.
  const auto ends_of = [](std::string name) {
    std::ranges::replace(name, '\\', '/');
    std::vector<std::string> ends = {composed(name)};
    for (size_t slash = 0; (slash = ends.back().find('/')) != std::string::npos;)
      ends.push_back(ends.back().substr(slash + 1));
    return ends;
  };
  std::unordered_map<std::string, int64_t> listed;
  for (int64_t place = 0; place < std::ssize(coco.images); ++place) {
    for (const std::string& end : ends_of(coco.images[place].file)) {
      if (!listed.emplace(end, place).second) listed[end] = -1;
    }
  }
  std::vector<int64_t> places(images.size(), -1);
  for (int64_t image = 0; image < images.size(); ++image) {
    const std::vector<std::string> ends =
        ends_of(images.file(image).empty() ? images.name(image) : images.file(image).string());
    const auto end =
        std::ranges::find_if(ends, [&](const std::string& each) { return listed.contains(each); });
    if (end != ends.end()) places[image] = listed.at(*end);
  }
  return places;
}

ImageSet Boxes::open(const ImageSet& images, std::optional<fs::path> source,
                     const Options& options) {
  if (!source) source = find_box_files(images);
  if (!source)
    throw InputError(
        "found no box files beside {}; name them in data.targets, method.validation_targets or "
        "--targets",
        images.source().string());
  std::error_code absent;
  if (fs::is_directory(*source, absent) && !has_box_files(*source))
    source = coco_file_in(*source, images.file(0).parent_path().filename()).value_or(*source);
  std::vector<int64_t> places;
  const bool is_folder = fs::is_directory(*source, absent);
  Annotations all = is_folder ? read_folder(images, *source, places) : read_coco(*source);
  if (!is_folder) note_unpaired(images, *source, places = pair_with_coco(images, all), all);

  auto boxes = std::make_shared<Boxes>();
  boxes->categories = std::move(all.categories);
  boxes->crops_as_ssd = options.crops_as_ssd;
  boxes->annotations.resize(images.size());
  std::vector<int64_t> kept;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (places[image] < 0) continue;
    boxes->annotations[image] = all.images[places[image]];
    kept.push_back(image);
  }
  check_boxes(boxes->annotations, all.notes);
  if (std::ranges::all_of(boxes->annotations,
                          [](const Annotation& own) { return own.boxes.empty(); }))
    throw InputError("{} has no box for any image of {}; check both paths", source->string(),
                     images.source().string());
  if (boxes->categories.size() > most_classes)
    throw InputError("{} has over the limit of {} classes; join some", source->string(),
                     with_commas(most_classes));
  if (!options.known.empty()) follow_categories(*boxes, options.known, *source);
  return images.subset(kept).with_targets(boxes, all.notes);
}

}  // namespace swav::dataset
