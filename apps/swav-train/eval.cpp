#include <memory>

#include <nlohmann/json.hpp>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "features/score.h"

namespace swav::app {
namespace {

struct EvalArguments {
  SourceArguments source;
  fs::path train;
  fs::path test;
  fs::path pairs;
  double false_accept_rate = tasks::usual_false_accept_rate;
  eval::KnnRule rule;
  bool json = false;
};

// The same figures for a program and for a reader.
struct Results {
  nlohmann::ordered_json fields;
  std::string table;

  void add_heading(const std::string& text) {
    table += fmt::format("{}\n{:<16}{:>7}{:>8}\n", text, "", "top-1", "top-5");
  }

  void add_row(const std::string& name, std::string_view title, eval::Accuracy accuracy) {
    fields[name + "_top1"] = accuracy.top1;
    fields[name + "_top5"] = accuracy.top5;
    table += fmt::format("{:<16}{:>6.1f}%{:>7.1f}%\n", title, accuracy.top1, accuracy.top5);
  }
};

void add_backbone(Results& results, const features::Scores& scores) {
  results.add_heading(fmt::format("{} classes, {} and {}", scores.classes,
                                  count_of(scores.train_images, "training image"),
                                  count_of(scores.test_images, "test image")));
  results.add_row("knn", "weighted kNN", scores.knn);
  results.add_row("linear", "linear probe", scores.linear);
  results.add_row("chance", "chance", scores.chance);
  results.table += fmt::format("{:<16}{:>6.1f}%\n", "commonest class", scores.majority);
  results.fields.update({{"majority_top1", scores.majority},
                         {"classes", scores.classes},
                         {"train_images", scores.train_images},
                         {"test_images", scores.test_images}});
  log::info(
      "this quick probe fits cached features without augmentation; it is not the paper's linear "
      "protocol, so do not compare it with published scores");
}

void add_classifier(Results& results, const tasks::Figures& list, int64_t classes) {
  const std::map figures(list.begin(), list.end());
  if (results.table.empty()) {
    const auto images = static_cast<int64_t>(figures.at("images"));
    results.add_heading(fmt::format("{} classes, {}", classes, count_of(images, "test image")));
    results.add_row("chance", "chance", eval::Accuracy::of_guessing(classes));
    results.fields.update({{"classes", classes}, {"test_images", images}});
  }
  results.add_row("classifier", "classifier", {figures.at("top1"), figures.at("top5")});
  results.fields["classifier_loss"] = figures.at("loss");
}

void add_pairs(Results& results, const tasks::Figures& list, double false_accept_rate) {
  const std::map figures(list.begin(), list.end());
  results.fields.update(figures);
  results.table += fmt::format(
      "pairs: ten-fold accuracy {:.2f}% ± {:.2f}, and {:.2f}% true accepts at a false-accept rate "
      "of {:g}\n",
      figures.at("pair_accuracy"), figures.at("pair_accuracy_std"), figures.at("pair_tar"),
      false_accept_rate);
}

void run_eval(const EvalArguments& arguments, const features::Trained& model,
              const eval::Extractor& extractor) {
  const double rate = arguments.false_accept_rate;
  // First, so that a mistake in the list is not found after the long work.
  const tasks::Figures of_pairs =
      arguments.pairs.empty() ? tasks::Figures()
                              : features::score_pairs(model, extractor, arguments.pairs, rate);
  Results results;
  const fs::path& test = arguments.test;
  if (!arguments.train.empty())
    add_backbone(results, features::score(extractor, arguments.train, test, arguments.rule));
  if (!test.empty() && (arguments.train.empty() || features::can_classify(model, test))) {
    const tasks::Figures figures = features::score_classifier(model, extractor, test);
    add_classifier(results, figures, std::ssize(model.classifier().classes));
  }
  if (!of_pairs.empty()) add_pairs(results, of_pairs, rate);
  if (extractor.world.is_lead())
    fmt::print("{}", arguments.json ? results.fields.dump() + '\n' : results.table);
}

}  // namespace

void add_eval(CLI::App& app) {
  const auto arguments = std::make_shared<EvalArguments>();
  CLI::App* command = app.add_subcommand(
      "eval", "Score a backbone by kNN and a quick linear probe, or a trained classifier");
  arguments->source.add_to(*command);
  CLI::Option* test =
      command->add_option("--test", arguments->test, "Class folders, or a path,label list")
          ->type_name("IMAGES");
  command->add_option("--train", arguments->train, "The same, for kNN and the probe to learn from")
      ->type_name("IMAGES")
      ->needs(test);
  command->add_option("--neighbours", arguments->rule.neighbours, "How many vote in kNN")
      ->check(CLI::Range(1, 10'000))
      ->capture_default_str();
  command->add_option("--pairs", arguments->pairs, "A list of path,path,same, where same is 1 or 0")
      ->type_name("FILE");
  command
      ->add_option("--false-accept-rate", arguments->false_accept_rate,
                   "The share of different pairs that pair_tar may accept")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  command->add_flag("--json", arguments->json, "Print one JSON object, with scores in percent");
  command->callback([arguments] {
    if (arguments->test.empty() && arguments->pairs.empty())
      throw InputError("eval has nothing to score; give --test or --pairs");
    arguments->source.run([&](const features::Trained& model, const eval::Extractor& extractor) {
      run_eval(*arguments, model, extractor);
    });
  });
}

}  // namespace swav::app
