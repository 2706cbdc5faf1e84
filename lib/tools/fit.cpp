#include "tools/fit.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/listing.h"
#include "device/feed.h"
#include "eval/few_shot.h"
#include "formats/safetensors.h"

namespace swav::tools {
namespace {

constexpr size_t weakest_shown = 3;

struct ClassScore {
  std::string name;
  int64_t images = 0;
  int64_t held_out = 0;
  int64_t right = 0;
  std::map<std::string, int64_t> mistakes;

  double recall() const { return 100.0 * right / held_out; }
  std::string usual_mistake() const {
    return std::ranges::max_element(mistakes, {}, [](const auto& each) { return each.second; })
        ->first;
  }
};

// The outcome of cross-validation.
struct Expectation {
  std::vector<ClassScore> classes;  // those that were held out, the weakest first
  ClassScore all;

  Expectation(const std::vector<std::string>& names, std::span<const int64_t> labels,
              std::span<const int64_t> guesses) {
    for (const std::string& name : names) classes.push_back({name});
    for (size_t i = 0; i < labels.size(); ++i) {
      for (ClassScore* score : {&classes[labels[i]], &all}) {
        ++score->images;
        score->held_out += guesses[i] >= 0;
        score->right += guesses[i] == labels[i];
      }
      if (guesses[i] >= 0 && guesses[i] != labels[i])
        ++classes[labels[i]].mistakes[names[guesses[i]]];
    }
    dataset::Examples lone;
    for (const ClassScore& score : classes) {
      if (score.images == 1) lone.add(score.name);
    }
    if (lone.count() > 0)
      log::warn("classes with one image are learned but cannot be checked: {}; label a few more",
                lone.text());
    std::erase_if(classes, [](const ClassScore& score) { return score.held_out == 0; });
    std::ranges::stable_sort(classes, {}, &ClassScore::recall);
  }

  // Wilson's, for 95%.
  std::array<double, 2> interval() const {
    constexpr double z = 1.96;
    const double total = all.held_out + z * z;
    const double middle = (all.right + z * z / 2) / total;
    const double spread = z / total * std::sqrt(all.right * (1 - all.recall() / 100) + z * z / 4);
    return {100 * (middle - spread), 100 * (middle + spread)};
  }

  std::string table() const {
    if (classes.empty())
      return "expected accuracy: unknown, since that takes two classes with two images each\n";
    std::string text = fmt::format(
        "expected accuracy: {:.1f}% (likely {:.0f}% to {:.0f}%), by cross-validation on {}\n",
        all.recall(), std::abs(interval()[0]), interval()[1], count_of(all.held_out, "image"));
    text +=
        all.right == all.held_out ? "weakest classes: none had a mistake\n" : "weakest classes:\n";
    for (const ClassScore& score :
         std::span(classes).first(std::min(weakest_shown, classes.size()))) {
      if (score.mistakes.empty()) break;
      text += fmt::format("  {}: {} of {} right, most often taken for {}\n", printable(score.name),
                          score.right, score.held_out, printable(score.usual_mistake()));
    }
    return text;
  }

  std::string json(double penalty) const {
    Json fields = {{"expected_top1", nullptr},   {"expected_top1_interval", nullptr},
                   {"train_images", all.images}, {"held_out_images", all.held_out},
                   {"penalty", penalty},         {"weakest", Json::array()}};
    if (!classes.empty())
      fields.update({{"expected_top1", all.recall()}, {"expected_top1_interval", interval()}});
    for (const ClassScore& score : classes)
      fields["weakest"].push_back(
          {{"class", score.name}, {"right", score.right}, {"images", score.held_out}});
    return json_text(fields) + '\n';
  }
};

// Without the classes whose images are all broken.
std::vector<std::string> renumber_present(const dataset::ImageSet& images,
                                          std::vector<int64_t>& labels) {
  std::vector<int64_t> numbers(images.classes().size());
  for (const int64_t label : labels) numbers[label] = 1;
  std::vector<std::string> names;
  for (size_t label = 0; label < numbers.size(); ++label) {
    if (std::exchange(numbers[label], std::ssize(names)) != 0) {
      names.push_back(images.classes()[label]);
    } else {
      log::warn("leaving out the class {}, which has no readable image", images.classes()[label]);
    }
  }
  for (int64_t& label : labels) label = numbers[label];
  return names;
}

void require_classes(const std::vector<std::string>& classes, const fs::path& labelled) {
  if (classes.size() >= 2) return;
  throw InputError(
      "{} has the one class `{}`; give it a folder for each class, or a `path,label` list",
      labelled.string(), excerpt(classes.at(0)));
}

void check_name(const fs::path& file) {
  const std::string extension = lowercase(file.extension().string());
  if (std::error_code absent; file.filename().empty() || fs::is_directory(file, absent))
    throw InputError("{} is a folder; name a file, such as classifier.safetensors", file.string());
  if (extension == ".onnx" || extension == ".pth" || extension == ".pt") {
    throw InputError(
        "fit writes a .safetensors file, which can name the classes; `swav-train export "
        "--with-head` then makes {} from it",
        file.string());
  }
  if (std::error_code absent;
      extension != ".safetensors" && fs::exists(file, absent) && fs::file_size(file, absent) > 0) {
    try {
      const formats::SafetensorsFile earlier(file);
    } catch (const InputError&) {
      throw InputError("{} exists, and is no classifier; choose another name", file.string());
    }
  }
}

}  // namespace

std::string fit(const eval::Extractor& extractor, const fs::path& labelled, const fs::path& file,
                bool json) {
  check_name(file);
  model::refuse_overwriting(extractor.model.file, file);
  const dist::World& world = extractor.world;
  const dataset::ImageSet images =
      dataset::ImageSet::open_partly_labelled(labelled).read_as(extractor.model.spec.reading);
  world.require_same("image list", std::to_string(images.fingerprint()));
  for (const std::string& note : images.notes()) log::warn("{}", note);
  require_classes(images.classes(), labelled);
  world.on_lead([&] { make_folder(file.parent_path()); });
  const eval::FeatureBatch all = extractor.collect_on_lead(images);

  std::string text;
  world.on_lead([&] {
    std::vector<int64_t> labels = all.images;
    for (int64_t& image : labels) image = images.label(image);
    std::vector<int64_t> files = all.images;
    for (int64_t& image : files) image = images.entry(image);
    if (std::ranges::adjacent_find(files) != files.end())
      log::info("each tile counts as an image; --tile 0 keeps the files whole");
    const std::vector<std::string> classes = renumber_present(images, labels);
    require_classes(classes, labelled);
    const at::Device device = extractor.hardware.device;
    const eval::FittedClassifier fitted = eval::fit_classifier(
        {all.features.to(device), device::upload(labels, device)}, std::ssize(classes), files);

    formats::Tensors tensors = extractor.model.backbone_tensors();
    tensors.insert({{"fc.weight", fitted.weight}, {"fc.bias", fitted.bias}});
    formats::Metadata metadata = extractor.model.backbone_metadata();
    metadata.merge(model::encode_classes(classes));
    model::write_weights(file, tensors, metadata);
    log::info("wrote {}: {} classes from {}, with a penalty of {:g}", file.string(), classes.size(),
              count_of(std::ssize(labels), "image"), fitted.penalty);
    const Expectation expectation(classes, labels, fitted.guesses);
    text = json ? expectation.json(fitted.penalty) : expectation.table();
  });
  return text;
}

}  // namespace swav::tools
