// coco-scores TRUTH DETECTIONS prints COCO's metrics as JSON, for comparing with pycocotools.
#include <iostream>
#include <map>

#include <nlohmann/json.hpp>

#include "base/stopwatch.h"
#include "eval/metrics/coco.h"

int main(int count, char** arguments) try {
  using namespace swav;
  if (count != 3) throw InputError("usage: coco-scores TRUTH DETECTIONS");
  const dataset::Annotations truth = dataset::read_coco(arguments[1]);
  std::map<std::string, int> labels;
  for (const dataset::Category& category : truth.categories)
    labels.emplace(category.id, labels.size());
  std::map<std::string, std::vector<eval::Detection>> found;
  for (const nlohmann::json& one : nlohmann::json::parse(read_file(arguments[2]))) {
    const nlohmann::json& box = one["bbox"];
    found[one["image_id"].dump()].push_back(
        {{box[0], box[1], box[2], box[3], labels.at(one["category_id"].dump())}, one["score"]});
  }
  const Stopwatch watch;
  eval::CocoScores scores(static_cast<int>(labels.size()));
  for (const dataset::Annotation& image : truth.images)
    scores.add(std::stoll(image.id), image.boxes, found[image.id]);
  const eval::CocoScores::Metrics metrics = scores.metrics();
  std::cout << nlohmann::json{{"metrics", metrics.all},
                              {"classes", metrics.classes},
                              {"scoring_seconds", watch.seconds()}}
            << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
