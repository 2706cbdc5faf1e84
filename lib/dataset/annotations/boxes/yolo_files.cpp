// YOLO's text files, and the files that name their classes.

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "config/node.h"
#include "dataset/annotations/boxes/box_formats.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/labels.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

// After a pose's box, each point has its visibility, of which 2 can be no polygon's.
bool shows_keypoints(const std::vector<double>& numbers) {
  if (numbers.size() < 8 || numbers.size() % 3 != 2) return false;
  bool is_clear = numbers.size() % 2 == 0;
  for (size_t i = 7; i < numbers.size(); i += 3) {
    if (numbers[i] != 0 && numbers[i] != 1 && numbers[i] != 2) return false;
    is_clear = is_clear || numbers[i] == 2;
  }
  return is_clear || std::all_of(numbers.begin() + 5, numbers.end(), std::logical_not());
}

// A class, then the middle and the size and perhaps a score, or the corners of a polygon.
std::optional<Box> yolo_box(const std::vector<std::string>& words, bool has_keypoints) {
  std::vector<double> numbers;
  for (const std::string& word : words) {
    const std::optional<double> number = coordinate_of(word);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  if ((has_keypoints && numbers.size() > 5) || shows_keypoints(numbers)) numbers.resize(5);
  const size_t count = numbers.size();
  if (count < 5 || (count > 6 && count % 2 == 0) || numbers[0] < 0 ||
      numbers[0] != std::floor(numbers[0]))
    return std::nullopt;
  Box box = count > 6 ? polygon_box(std::span(numbers).subspan(1), image::Coverage::with_edge)
                      : Box{numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[3],
                            numbers[4]};
  box.label = static_cast<int>(numbers[0]);
  return box;
}

// Its names are a list, or a map by number. Other YAML files may lie there too.
YoloSet set_in_yaml(const fs::path& file) {
  const std::string text = storage::read_text(file, max_box_file_bytes);
  if (('\n' + text).find("\nnames") == std::string::npos && !contains(text, "\"names\"") &&
      !contains(text, " names:"))
    return {};
  const config::Node root = config::parse_yaml(text, file.native());
  const config::Node* given = root.find("names");
  if (!given || given->kind == config::Node::Kind::scalar) return {};
  YoloSet set{file, std::vector<std::string>(given->children.size()),
              root.value_at("kpt_shape") != nullptr};
  for (size_t place = 0; const config::Node& name : given->children) {
    const size_t number =
        given->kind == config::Node::Kind::map ? parse_int(name.key).value_or(-1) : place++;
    if (number >= set.names.size() || !set.names[number].empty() || name.text.empty())
      throw InputError("{}: `names` must give a name to each class from 0, with no gap; correct it",
                       name.place);
    set.names[number] = name.text;
  }
  if (set.names.empty())
    throw InputError("{}: `names` is empty; indent the names below it with spaces", given->place);
  return set;
}

}  // namespace

YoloSet YoloSet::in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const storage::Entry& entry : storage::list(folder, /*follows_links=*/false).entries) {
    if (image::has_extension(entry.name, " yaml yml names labels ") || entry.name == "classes.txt")
      files.push_back(folder / entry.name);
  }
  std::ranges::sort(files);
  YoloSet found;
  for (const fs::path& file : files) {
    if (!storage::is_file(file)) continue;
    const YoloSet own =
        image::has_extension(file.native(), " yaml yml ")
            ? set_in_yaml(file)
            : YoloSet{file, split_words(storage::read_text(file, max_box_file_bytes), "\n")};
    if (own.names.empty()) continue;
    // Other sets' YAML files may lie side by side, but a classes.txt is for these files.
    if (found.file.filename() == "classes.txt" && found.names != own.names &&
        sorted_classes(found.names) == sorted_classes(own.names)) {
      throw InputError(
          "{} and {} have the classes in different orders; remove the one that is out of date",
          found.file.string(), file.string());
    }
    if (found.file.empty()) found = own;
    found.has_keypoints |= own.has_keypoints;
  }
  return found;
}

Annotation read_yolo(const fs::path& file, bool has_keypoints) {
  Annotation own{.unit = Annotation::Unit::normalised, .width = 1, .height = 1};
  LineReader lines(file);
  for (int64_t number = 1; const auto line = lines.next(); ++number) {
    std::vector<std::string> words = split_words(*line, " \t;");
    if (words.size() < 5) words = split_words(*line, " \t;,");
    if (words.empty() || words[0].starts_with('#')) continue;
    for (std::string& word : words) word.erase(word.find_last_not_of(',') + 1);
    const std::optional<Box> box = yolo_box(words, has_keypoints);
    if (!box)
      throw InputError(
          "{}:{}: `{}` is not a box; a line is a class's number from 0, then the centre's x and y, "
          "the width and the height",
          file.string(), number, excerpt(*line));
    if (std::max({box->left, box->top, box->width, box->height}) > 2)
      throw InputError("{}:{}: `{}` seems to be in pixels; divide by the image's width and height",
                       file.string(), number, excerpt(*line));
    own.boxes.push_back(*box);
  }
  return own;
}

}  // namespace swav::dataset
