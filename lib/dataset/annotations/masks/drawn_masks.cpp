#include "dataset/annotations/masks/drawn_masks.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "base/counter.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/listing.h"
#include "dataset/reader.h"
#include "dataset/tables/labels.h"
#include "image/drawing.h"

namespace swav::dataset {
namespace {

bool is_background(const std::string& name) {
  return is_one_of(fold(name), {"background", "_background_", "__background__"});
}

bool has_outline(const Box& box) { return box.outline != nullptr; }

// The background, and then those of a class table or of the annotations.
MaskCode code_of_objects(const Boxes& boxes, const MaskOptions& options) {
  std::vector<std::string> names;
  names.reserve(boxes.categories.size());
  for (const Category& category : boxes.categories) names.push_back(category.name);
  if (options.table) names = MaskCode::from_table(*options.table, options.ignore).classes;
  MaskCode code{{"background"}, {{0, 0}, {image::no_class, image::no_class}}};
  std::set<std::string> keys;
  for (const std::string& name : names) {
    if (is_background(name) || names_void(name) || !keys.insert(class_key(name)).second) continue;
    code.numbers[std::ssize(code.classes)] = static_cast<int>(code.classes.size());
    code.classes.push_back(name);
  }
  if (code.classes.size() > image::no_class) {
    throw InputError("{} has {} classes with the background, over the limit of {}; join some",
                     boxes.source.string(), code.classes.size(), image::no_class);
  }
  return code;
}

}  // namespace

DrawnMasks::DrawnMasks(const ImageSet& all, const std::optional<fs::path>& source,
                       const MaskOptions& options)
    : images_(Boxes::open(all, source, {.keeps_outlines = true})), placements_(all.size()) {
  const Boxes& boxes = Boxes::of(images_);
  if (std::ranges::none_of(*boxes.annotations, [](const Annotation& own) {
        return std::ranges::any_of(own.boxes, has_outline);
      })) {
    throw InputError(
        "{} has only boxes, and no polygon or mask that can be read; name those in data.targets, "
        "method.validation_targets or --targets, or train a detector",
        boxes.source.string());
  }
  match_classes(options);
  draw_all();
}

void DrawnMasks::match_classes(const MaskOptions& options) {
  const Boxes& boxes = Boxes::of(images_);
  summary_.code = options.code ? *options.code : code_of_objects(boxes, options);
  const std::vector<std::string>& known = summary_.code.classes;
  std::set<int> used;
  for (const Annotation& own : *boxes.annotations) {
    for (const Box& box : own.boxes) used.insert(box.label);
  }
  classes_.resize(boxes.categories.size());
  for (const int label : used) {
    const std::string& name = boxes.categories[label].name;
    const auto found =
        std::ranges::find(known.begin() + 1, known.end(), class_key(name), class_key);
    if (is_background(name) || names_void(name)) {
      classes_[label] = is_background(name) ? 0 : image::no_class;
    } else if (found != known.end()) {
      classes_[label] = found - known.begin();
    } else if (used.size() == 1 && known.size() == 2 && known[0] == "0") {
      classes_[label] = 1;  // The model learned from masks, which gave its one class no name.
    } else {
      throw InputError("{} has objects of the class `{}`, and {} not; rename or remove it",
                       boxes.source.string(), excerpt(name),
                       options.code ? "the model does" : "method.class_table does");
    }
  }
}

void DrawnMasks::draw_all() {
  std::mutex mutex;
  std::map<int64_t, std::string> faults;
  std::map<int64_t, int64_t> missed;
  summary_.class_pixels.resize(summary_.code.classes.size());
  const auto examine = [&](int64_t image, ImageReader& reader) {
    const int64_t entry = images_.entry(image);
    const Annotation& own = Boxes::of(images_).annotations->at(entry);
    try {
      if (!std::ranges::all_of(own.boxes, has_outline))
        throw image::BrokenImage("an object has a box, and no polygon or mask that can be read");
      placements_[entry] = Placement::of(own, reader(image, {.short_side = 0}));
    } catch (const image::BrokenImage& error) {
      const std::scoped_lock lock(mutex);
      faults[image] = error.what();
      return;
    }
    Mask mask{};
    const int64_t too_thin = draw(entry, mask);
    std::array<int64_t, image::no_class + 1> pixels{};
    for (const uint8_t label : mask.classes) ++pixels.at(label);
    const uint64_t digest = hash(bytes_of<uint8_t>(mask.classes));
    const std::scoped_lock lock(mutex);
    for (size_t label = 0; int64_t& total : summary_.class_pixels) total += pixels.at(label++);
    summary_.areas.push_back(std::ssize(mask.classes));
    summary_.digest += digest * (2 * image + 1);
    if (too_thin > 0) missed[image] = too_thin;
  };
  for_each_image(images_, usual_threads(), examine,
                 Counter("drawing the masks of", images_.size()).listener());
  std::ranges::sort(summary_.areas);
  NameSample thin;
  for (const auto& [image, count] : missed) {
    for (int64_t i = 0; i < count; ++i) thin.add(images_.name(image));
  }
  thin.note(summary_.notes, "left out {} with no pixel inside, in {}", thin.counted("outline"));
  std::vector<int64_t> kept;
  for (int64_t image = 0; image < images_.size(); ++image) {
    if (!faults.contains(image)) kept.push_back(image);
  }
  images_ = keep_masked(images_, kept, faults, summary_.notes);
}

Mask DrawnMasks::draw(int64_t entry) const {
  Mask mask{};
  draw(entry, mask);
  return mask;
}

// Small objects go on top, as a scratch lies on its part.
int64_t DrawnMasks::draw(int64_t entry, Mask& mask) const {
  const Placement& placement = placements_.at(entry);
  mask = {placement.width, placement.height,
          std::vector<uint8_t>(int64_t{placement.width} * placement.height)};
  std::vector<Box> objects = Boxes::of(images_).annotations->at(entry).boxes;
  std::ranges::stable_sort(objects, std::greater(),
                           [](const Box& box) { return box.width * box.height; });
  int64_t missed = 0;
  for (const Box& object : objects) {
    bool has_pixels = false;
    for (image::Polygon polygon : object.outline->polygons) {
      for (auto& corner : polygon)
        std::ranges::copy(placement({corner[0], corner[1]}), corner.begin());
      has_pixels |= image::fill_polygon(mask.classes, mask.width, polygon, object.outline->coverage,
                                        classes_[object.label]);
    }
    missed += !has_pixels;
  }
  return missed;
}

}  // namespace swav::dataset
