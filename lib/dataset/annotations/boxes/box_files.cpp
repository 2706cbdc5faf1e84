// Finding box files, telling their format, and pairing them with images.

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "base/url.h"
#include "dataset/annotations/boxes/box_formats.h"
#include "dataset/reader.h"
#include "dataset/sources/shards.h"
#include "dataset/sources/storage.h"
#include "dataset/survey.h"
#include "dataset/tables/labels.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr auto box_folders =
    std::to_array<std::string_view>({"Annotations", "labels", "annotations", ""});
constexpr int64_t images_checked = 32;
constexpr int levels_below_images = 4;

void note_unpaired(const ImageSet& images, const fs::path& file, const std::vector<int64_t>& places,
                   Annotations& coco) {
  std::vector<bool> is_used(coco.images.size());
  NameSample unlisted;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (places[image] < 0) unlisted.add(images.name(image));
    if (places[image] >= 0) is_used[places[image]] = true;
  }
  if (unlisted.count() == images.size()) {
    throw NothingPairs(
        "{} lists no image of {}, such as {}{}; check both paths", file.string(),
        images.source().string(), images.name(0),
        coco.images.empty() ? "" : ": it has names such as " + excerpt(coco.images[0].file));
  }
  NameSample absent;
  for (size_t i = 0; i < is_used.size(); ++i) {
    if (!is_used[i]) absent.add(coco.images[i].file);
  }
  unlisted.note(coco.notes, "left out {} that {} does not list: {}", unlisted.counted("image"),
                file.string());
  absent.note(coco.notes, "{} lists {} that {} lacks: {}", file.string(), absent.counted("image"),
              images.source().string());
}

// Some tools write two corners and do not say so. Read as sizes, those overflow the image.
void refuse_corners(const std::vector<Annotation>& all, int64_t clipped, const fs::path& source) {
  int64_t count = 0;
  for (const Annotation& own : all) {
    const double middle = own.unit == Annotation::Unit::normalised ? 0.5 : 0;
    for (const Box& box : own.boxes) {
      if (box.width <= box.left + middle * box.width ||
          box.height <= box.top + middle * box.height || box.width > own.width ||
          box.height > own.height)
        return;
      ++count;
    }
  }
  if (clipped < 3 || 10 * clipped < count) return;
  throw InputError(
      "{} of the {} boxes in {} reach outside their images, and all would fit as two corners; "
      "write each with its width and height",
      with_commas(clipped), with_commas(count), source.string());
}

// Drops the empty boxes, and counts those and the ones that will be clipped.
void check_boxes(std::vector<Annotation>& all, const fs::path& source,
                 std::vector<std::string>& notes) {
  NameSample empty;
  NameSample clipped;
  for (Annotation& own : all) {
    const double right = own.width > 0 ? own.width : INFINITY;
    const double bottom = own.height > 0 ? own.height : INFINITY;
    std::erase_if(own.boxes, [&](const Box& box) {
      const Box within = box.clipped(right, bottom);
      // A stated size may be wrong, so that alone drops nothing.
      if (box.width <= 0 || box.height <= 0 ||
          (own.unit == Annotation::Unit::normalised && within.width * within.height <= 0)) {
        empty.add(own.file);
        return true;
      }
      if (within.width < 0.99 * box.width || within.height < 0.99 * box.height)
        clipped.add(own.file);
      return false;
    });
  }
  refuse_corners(all, clipped.count(), source);
  const auto count = [](const NameSample& boxes) {
    return fmt::format("{} {}", with_commas(boxes.count()), boxes.count() == 1 ? "box" : "boxes");
  };
  empty.note(notes, "left out {} as empty, in {}", count(empty));
  clipped.note(notes, "clipped {} to the image, in {}", count(clipped));
}

// Boxes that all fit within one pixel must be normalised.
void detect_normalised(std::vector<Annotation>& all) {
  for (const Annotation& own : all) {
    if (own.unit == Annotation::Unit::pixels && std::ranges::any_of(own.boxes, [](const Box& box) {
          return std::max({box.left, box.top, box.width, box.height}) > 1.01;
        }))
      return;
  }
  for (Annotation& own : all) {
    if (own.unit == Annotation::Unit::normalised) continue;
    own.unit = Annotation::Unit::normalised;
    own.width = own.height = 1;
    for (Box& box : own.boxes) box.area = -1;
  }
}

// Reports a fault that affects a whole export before training starts.
void check_against_images(const ImageSet& images) {
  const ImageSet tried = sample(images, images_checked);
  ImageReader reader(tried);
  std::vector<Broken> doubtful;
  for (int64_t image = 0; image < tried.size(); ++image) {
    const image::Decoded* source = nullptr;
    try {
      source = &reader(image, {.short_side = 0});
      Boxes::of(tried).in_image(tried.entry(image), *source);
    } catch (const image::BrokenImage& error) {
      if (source) doubtful.push_back({image, error.what()});
    }
  }
  if (4 * std::ssize(doubtful) > tried.size())
    throw InputError("{}: {}", tried.name(doubtful[0].image), doubtful[0].reason);
}

// Of two classes with one name, Roboflow's first has no boxes.
void follow_categories(Boxes& boxes, const std::vector<Category>& known, const fs::path& source) {
  const std::vector<Category> former = std::exchange(boxes.categories, known);
  if (std::ranges::equal(known, former, {}, &Category::name, &Category::name)) return;
  std::unordered_map<std::string, int> by_name;
  for (int number = 0; const Category& each : known) by_name[class_key(each.name)] = number++;
  std::vector<int> numbers;
  for (const Category& own : former) {
    const auto found = by_name.find(class_key(own.name));
    numbers.push_back(found == by_name.end() ? -1 : found->second);
  }
  for (Annotation& own : *boxes.annotations) {
    for (Box& box : own.boxes) {
      if (numbers[box.label] < 0)
        throw InputError(
            "{} has the class `{}`, as in {}, and the training set does not; rename or remove it",
            source.string(), excerpt(former[box.label].name), own.file);
      box.label = numbers[box.label];
    }
  }
}

bool starts_as_coco(const fs::path& file) {
  std::string start = storage::read_start(file, 1 << 20);
  std::erase(start, '\0');  // as in UTF-16
  return contains(start, "\"images\"") || contains(start, "\"annotations\"");
}

// The one COCO file in `folder`, or of several the one that has `split` in its name.
std::optional<fs::path> coco_file_in(const fs::path& folder, const std::string& split) {
  std::vector<fs::path> files;
  for (const storage::Entry& entry : storage::list(folder, /*follows_links=*/false).entries) {
    if (image::has_extension(entry.name, " json ") && !entry.name.starts_with('.') &&
        starts_as_coco(folder / entry.name))
      files.push_back(folder / entry.name);
  }
  for (const std::string& part : {split, std::string("instances")}) {
    if (files.size() > 1)
      std::erase_if(files,
                    [&](const fs::path& file) { return !contains(file.stem().native(), part); });
  }
  return files.size() == 1 ? std::optional(files[0]) : std::nullopt;
}

bool has_box_files(const fs::path& folder) { return !box_files_below(folder).empty(); }

std::optional<fs::path> list_in(const fs::path& folder, const std::string& split) {
  if (storage::is_file(folder / "annotations.xml")) return folder / "annotations.xml";
  return coco_file_in(folder, split);
}

// As cam1/1.jpg is for cam2/1.jpg, if both are there.
bool names_another_file(std::string listed, const fs::path& image, const fs::path& list) {
  std::ranges::replace(listed, '\\', '/');
  if (image.empty() || !contains(listed, '/') || image.native().ends_with('/' + listed))
    return false;
  fs::path outer = absolute_path(image).parent_path();
  for (auto levels = std::ranges::count(listed, '/'); levels > 0; --levels)
    outer = outer.parent_path();
  return std::ranges::any_of(
      std::array{outer / listed, list.parent_path() / listed}, [&](const fs::path& other) {
        return !listed.starts_with('/') && storage::is_file(other) &&
               !storage::is_same_file(other, image) &&
               storage::status_of(other).size != storage::status_of(image).size;
      });
}

Annotations read_any(const ImageSet& images, std::optional<fs::path>& source, bool keeps_outlines,
                     std::vector<int64_t>& listed) {
  if (!source) source = find_box_list(images);
  if (source && storage::is_folder(*source) && !has_box_files(*source))
    source = list_in(*source, images.file(0).parent_path().filename()).value_or(*source);
  if (source && !storage::is_folder(*source)) {
    if (image::has_extension(source->native(), " csv tsv xlsx txt yaml yml zip "))
      throw InputError(
          "{} is not in a format that boxes or polygons are read from; give a COCO or CVAT file, "
          "or an unpacked folder of VOC, labelme or YOLO files",
          source->string());
    Annotations all = image::has_extension(source->native(), " xml ")
                          ? read_cvat(*source)
                          : read_coco(*source, keeps_outlines);
    if (!keeps_outlines) std::ranges::for_each(all.images, drop_outlines);
    listed = pair_with_listed(images, all, *source);
    note_unpaired(images, *source, listed, all);
    return all;
  }
  const std::vector<Place> places = source ? std::vector{place_of_all(images, *source)}
                                           : places_beside(images, box_folders, has_box_files);
  if (places.empty())
    throw NothingPairs(
        "found no box files beside {}; name them in data.targets, method.validation_targets or "
        "--targets",
        images.source().string());
  source = places[0].folder;
  return read_box_folders(images, places, keeps_outlines, listed);
}

}  // namespace

std::optional<fs::path> find_box_list(const ImageSet& images) {
  if (images.file(0).empty() && storage::exists(images.listing().base / packed_boxes_name))
    return images.listing().base / packed_boxes_name;
  const fs::path own =
      absolute_path(images.file(0).empty() ? images.source() : images.file(0)).parent_path();
  for (const fs::path& folder :
       {own.parent_path() / "annotations", own.parent_path().parent_path() / "annotations", own}) {
    if (const std::optional<fs::path> file = list_in(folder, own.filename())) return file;
  }
  // CVAT, Label Studio and labelme put theirs beside the folder of images, which may have others.
  fs::path outer = own;
  for (int level = 0; level < levels_below_images; ++level, outer = outer.parent_path()) {
    if (!is_one_of(outer.filename().native(), {"images", "JPEGImages"})) continue;
    if (!places_beside(images, box_folders, has_box_files).empty()) break;
    return list_in(outer.parent_path(), level == 0 ? "result" : own.filename().native());
  }
  return std::nullopt;
}

bool has_boxes_beside(const ImageSet& images) {
  return find_box_list(images) || !places_beside(images, box_folders, has_box_files).empty();
}

std::vector<int64_t> pair_with_listed(const ImageSet& images, const Annotations& list,
                                      const fs::path& file) {
  std::vector<PathKey> theirs;
  theirs.reserve(list.images.size());
  for (const Annotation& each : list.images)
    theirs.emplace_back(each.file, /*keeps_extension=*/true);
  std::vector<int64_t> places = pair_paths(path_keys(images, /*keeps_extension=*/true), theirs);
  for (int64_t image = 0; image < images.size(); ++image) {
    if (places[image] >= 0 &&
        names_another_file(list.images[places[image]].file, images.file(image), file))
      places[image] = -1;
  }
  // Keys have no folder such as `images`, so only the whole name tells it from `overlays`.
  const std::set<int64_t> used(places.begin(), places.end());
  std::unordered_map<std::string_view, int64_t> unused;
  for (int64_t place = 0; place < std::ssize(list.images); ++place) {
    if (!used.contains(place)) unused.emplace(list.images[place].file, place);
  }
  for (int64_t image = 0; image < images.size(); ++image) {
    if (places[image] >= 0) continue;
    if (const auto same = unused.extract(images.name(image))) places[image] = same.mapped();
  }
  return places;
}

ImageSet Boxes::open(const ImageSet& images, std::optional<fs::path> source,
                     const Options& options) {
  std::vector<int64_t> places;
  Annotations all = read_any(images, source, options.keeps_outlines, places);
  auto boxes = std::make_shared<Boxes>();
  boxes->categories = std::move(all.categories);
  boxes->source = *source;
  boxes->object_crops = options.object_crops;
  boxes->crops_as_ssd = options.crops_as_ssd;
  boxes->annotations = std::make_shared<std::vector<Annotation>>(images.size());
  std::vector<Annotation>& annotations = *boxes->annotations;
  std::vector<int64_t> kept;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (places[image] < 0) continue;
    annotations[image] = std::move(all.images[places[image]]);
    kept.push_back(image);
  }
  detect_normalised(annotations);
  check_boxes(annotations, *source, all.notes);
  if (std::ranges::all_of(annotations, [](const Annotation& own) { return own.boxes.empty(); }))
    throw InputError("{} has no box for any image of {}; check both paths", source->string(),
                     images.source().string());
  if (!options.known.empty()) follow_categories(*boxes, options.known, *source);
  ImageSet boxed = images.subset(kept).with_targets(boxes, all.notes);
  check_against_images(boxed);
  return boxed;
}

}  // namespace swav::dataset
