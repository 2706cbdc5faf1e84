#include "tests/support/tiny_tasks.h"

#include <fmt/format.h>

#include "dataset/image_set.h"
#include "image/decode.h"
#include "image/drawing.h"

namespace swav::test {
namespace {

// The last column is sometimes unknown.
std::string write_table(const TinyRun& tiny, const fs::path& folder, bool has_numbers) {
  const dataset::ImageSet set = dataset::ImageSet::open(folder);
  std::string text = "path,a,b\n";
  for (int64_t i = 0; i < set.size(); ++i)
    text += fmt::format("{},{},{}\n", set.file(i).string(), has_numbers ? 100 + i : i % 2,
                        i % 3 == 0 ? "" : std::to_string(i % 4 / 2));
  return tiny.scratch().write(folder.filename() += ".csv", text);
}

// Masks by the pixels' colours, with a varying part ignored, or up to two boxes.
std::string write_dense(const TinyRun& tiny, const fs::path& folder, bool has_masks) {
  const dataset::ImageSet set = dataset::ImageSet::open(folder);
  const fs::path annotations = folder.filename() += "-annotations";
  for (int64_t i = 0; i < set.size(); ++i) {
    const fs::path name = annotations / set.name(i);
    const image::Image picture = image::decode(read_file(set.file(i)));
    std::vector<uint8_t> classes;
    for (size_t at = 0; at < picture.pixels.size(); at += 3)
      classes.push_back(std::cmp_less(at, 50 * i) ? image::no_class : picture.pixels[at] / 86);
    std::string boxes;
    for (int64_t box = 0; box < i % 3; ++box)
      boxes += fmt::format("{} {} 0.5 0.4 0.6\n", box, 0.3 + 0.4 * box);
    tiny.scratch().write(
        fs::path(name).replace_extension(has_masks ? ".png" : ".txt"),
        has_masks ? image::encode_mask(classes, picture.width, picture.height) : boxes);
  }
  return tiny / annotations;
}

std::string write_words(const TinyRun& tiny) {
  std::string text;
  const dataset::ImageSet set = dataset::ImageSet::open_labelled(tiny.images());
  for (int number = 0; const std::string& name : set.classes()) {
    text += fmt::format("{} {} {} 1\n", name, number, number % 2);
    ++number;
  }
  return tiny.scratch().write("words.txt", text);
}

}  // namespace

TinyTask::TinyTask(const TinyRun& tiny, const std::string& name)
    : arguments{"method.name=supervised", "augment.crops=[{size: 32, scale: [0.5, 1]}]",
                "optim.lr=0.05"},
      test{"--test", tiny.test_images()} {
  if (name == "words") {
    arguments.push_back("method.word_vectors=" + write_words(tiny));
    metric = "mean_class_top1";
  } else if (name == "regression" || name == "multilabel") {
    arguments = arguments +
                Arguments{"method.head=" + name,
                          "data.path=" + write_table(tiny, tiny.images(), name == "regression")};
    test[1] = write_table(tiny, tiny.test_images(), name == "regression");
    metric = name == "regression" ? "mae" : "map";
  } else {
    const bool has_masks = name != "ssd" && name != "anchor_free";
    const std::map<std::string, std::string> heads = {
        {"light", "segmentation, decoder_width: 8"},
        {"deeplab", "segmentation, decoder_width: 8, decoder: deeplab"},
        {"dice", "segmentation, decoder_width: 8, dice_weight: 1, object_crops: 0.5"},
        {"ssd", "ssd, extra_channels: [8, 8], extra_widths: [4, 4]"},
        {"anchor_free", "anchor_free, pyramid_width: 8, object_crops: 0.5"}};
    test = test + Arguments{"--targets", write_dense(tiny, tiny.test_images(), has_masks)};
    arguments = arguments + Arguments{"method={head: " + heads.at(name) + '}',
                                      "data.targets=" + write_dense(tiny, tiny.images(), has_masks),
                                      "method.validation_targets=" + test[3]};
    metric = has_masks ? "miou" : "map50";
  }
  arguments.push_back("method.validation=" + test[1]);
}

std::vector<std::string> task_variants() {
  return {"regression", "multilabel", "words", "light", "deeplab", "dice", "ssd", "anchor_free"};
}

}  // namespace swav::test
