// The flags of the subcommands that apply the model in SOURCE. Their work is in lib/.

#include <type_traits>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/error.h"
#include "curate/curate.h"
#include "curate/split.h"
#include "embed/cluster.h"
#include "embed/embed.h"
#include "embed/search.h"
#include "fit/fit.h"
#include "predict/predict.h"
#include "score/score.h"

namespace swav::app {
namespace {

// Every rank calls `work`, and rank 0 prints any text that it returns. `check` may refuse the
// request before the model is loaded.
template <typename Request, typename Result>
std::pair<CLI::App&, Request&> add_model_command(CLI::App& app, const char* name,
                                                 const char* description,
                                                 Result (*work)(const Request&,
                                                                const eval::Extractor&),
                                                 void (*check)(const Request&) = nullptr) {
  struct Arguments {
    SourceArguments source;
    Request request;
  };
  const auto run = [=](const Arguments& given) {
    if (check) check(given.request);
    given.source.run([&](const eval::Extractor& extractor) {
      if constexpr (std::is_void_v<Result>) {
        work(given.request, extractor);
      } else {
        const std::string text = work(given.request, extractor);
        if (extractor.world.is_lead()) fmt::print("{}", text);
      }
    });
  };
  auto [command, arguments] = add_command<Arguments>(app, name, description, run);
  arguments.source.add_to(command);
  return {command, arguments.request};
}

void require_test_or_pairs(const commands::ScoreRequest& request) {
  if (request.test.empty() && request.pairs.empty())
    throw InputError("eval has nothing to score; give --test or --pairs");
}

void add_eval(CLI::App& app) {
  auto [command, request] = add_model_command(
      app, "eval", "Score a backbone by kNN and a quick linear probe, or a trained head",
      commands::score, require_test_or_pairs);
  CLI::Option* test =
      add_test_set(command, request, "Class folders, a path,label list, or a task's images");
  // The other commands take their images there.
  command.add_option("IMAGES")->group("")->each([](const std::string& images) {
    throw InputError("eval takes its images after a flag; write --test {}", images);
  });
  command
      .add_option("--train", request.train, "Labelled images, for kNN and the probe to learn from")
      ->type_name("IMAGES")
      ->needs(test);
  add_number(command, "--neighbours", request.rule.neighbours, 1, 10'000, "How many vote in kNN");
  command.add_option("--pairs", request.pairs, "A list of path,path,same, where same is 1 or 0")
      ->type_name("FILE");
  add_number(command, "--false-accept-rate", request.false_accept_rate, 0.0, 1.0,
             "The share of different pairs that pair_tar may accept");
  command.add_flag("--json", request.json, "Print one JSON object, with scores in percent");
}

void add_fit(CLI::App& app) {
  auto [command, request] = add_model_command(
      app, "fit",
      "Make a classifier from a few labelled images, or an anomaly detector from good ones",
      commands::fit);
  command
      .add_option("IMAGES", request.images,
                  "Class folders or a path,label list; or good images, with --anomaly")
      ->required();
  add_output(command, request.file, "FILE", "A .safetensors file, which is a SOURCE");
  CLI::Option* anomaly = command.add_flag("--anomaly", request.is_for_anomalies,
                                          "Learn what is normal, from good images alone");
  add_number(command, "--false-alarm-rate", request.false_alarm_rate, 0.0001, 0.5,
             "The share of good images that may score over the threshold")
      ->needs(anomaly);
  add_normal(command, request.normal_class)->needs(anomaly);
  command
      .add_option(
          "--unlabelled", request.unlabelled,
          "Also learn from these, by spreading the labels, if cross-validation favours that")
      ->type_name("IMAGES")
      ->excludes(anomaly);
  add_choice(command, "--pooling", request.pooling, {"auto", "mean", "patches"},
             "Classify the whole image's features, or by the highest patch scores; auto tries both")
      ->excludes(anomaly);
  command.add_flag("--json", request.json, "Print one JSON object, with scores in percent");
}

void add_predict(CLI::App& app) {
  auto [command, request] = add_model_command(
      app, "predict", "Apply a model that was trained with labels, or an anomaly detector",
      commands::predict);
  add_images(command, request.images);
  add_output(command, request.folder, "DIR",
             "Gets predictions.csv, a page, and any masks, boxes or heat maps");
  command
      .add_option(
          "--targets", request.targets,
          "Masks or boxes to show as the ground truth; detections.json takes a COCO file's ids")
      ->type_name("PATH");
  add_normal(command, request.normal_class);
  command.add_flag("--evidence", request.shows_evidence,
                   "Draw where a classifier sees the evidence for each prediction");
}

void add_embed(CLI::App& app) {
  auto [command, request] = add_model_command(
      app, "embed", "Write each image's features, and its cluster or class", commands::embed);
  add_images(command, request.images);
  add_output(command, request.folder, "DIR", "Gets features.npy and images.csv");
  command.add_flag("--with-head", request.with_head,
                   "Write the projection head's output in place of the backbone's features");
}

void add_search(CLI::App& app) {
  auto [command, request] =
      add_model_command(app, "search", "List the images most like one image", commands::search);
  add_images(command, request.images);
  command.add_option("--like", request.like, "A file, or a name in IMAGES")
      ->type_name("IMAGE")
      ->required();
  add_number(command, "-k", request.count, 1, 1 << 30, "How many");
  command.add_flag("--json", request.json, "Print a JSON list of path and score");
  command.add_option("-o,--output", request.page, "Also write a page that shows them")
      ->type_name("FILE");
}

void add_curate(CLI::App& app) {
  auto [command, request] = add_model_command(
      app, "curate", "Find near-duplicates, outliers, wrong labels and the images to label next",
      commands::curate);
  add_images(command, request.images);
  add_output(command, request.folder, "DIR", "Gets a table for each, and gallery.html");
  command
      .add_option("--select", request.select,
                  "How many images to choose, and to put in label.html for labelling")
      ->check(CLI::Range(int64_t{1}, commands::most_selected));
  command
      .add_option("--labelled", request.labelled,
                  "The labels so far: --select goes on from them, and doubtful ones are listed")
      ->type_name("TABLE");
  command
      .add_option(
          "--against", request.against,
          "Also list, in leaks.csv, the images that have a copy or another shot among these")
      ->type_name("IMAGES");
  command.add_option("--seed", request.seed, "Of that choice")->capture_default_str();
}

void add_split(CLI::App& app) {
  auto [command, request] = add_model_command(
      app, "split",
      "Write training, validation and test tables that share no copy or repeated shot",
      commands::split);
  add_images(command, request.images);
  add_output(command, request.folder, "DIR", "Gets train.csv, val.csv and test.csv");
  add_number(command, "--test", request.test, 0.0, 1.0, "The share of the images to test on");
  add_number(command, "--val", request.val, 0.0, 1.0, "The share to validate on");
  command.add_option("--seed", request.seed, "Of the choice")->capture_default_str();
}

void add_cluster(CLI::App& app) {
  auto [command, request] =
      add_model_command(app, "cluster", "Group images by k-means on any backbone's features",
                        commands::cluster_images);
  add_images(command, request.images);
  command.add_option("-k,--clusters", request.clusters, "How many groups")
      ->check(CLI::Range(1, 1 << 20))
      ->required();
  add_output(command, request.folder, "DIR", "Gets clusters.csv and gallery.html");
  command.add_flag("--links", request.links, "Also make groups/N/, with a link to each image");
  command.add_option("--seed", request.seed, "Of k-means' starts")->capture_default_str();
}

}  // namespace

void add_model_commands(CLI::App& app) {
  for (const auto add :
       {add_eval, add_fit, add_predict, add_embed, add_search, add_curate, add_split, add_cluster})
    add(app);
}

}  // namespace swav::app
