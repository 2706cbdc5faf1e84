#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/error.h"
#include "score/score.h"

namespace swav::app {

void add_eval(CLI::App& app) {
  struct Arguments : commands::ScoreRequest {
    SourceArguments source;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(
      "eval", "Score a backbone by kNN and a quick linear probe, or a trained head");
  arguments->source.add_to(*command);
  CLI::Option* test = command
                          ->add_option("--test", arguments->test,
                                       "Class folders, a path,label list, or a task's images")
                          ->type_name("IMAGES");
  command->add_option("--train", arguments->train, "The same, for kNN and the probe to learn from")
      ->type_name("IMAGES")
      ->needs(test);
  command
      ->add_option("--targets", arguments->targets,
                   "Their masks or boxes; by default those beside them")
      ->type_name("PATH")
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
    arguments->source.run([&](const eval::Extractor& extractor) {
      const std::string scores = commands::score(*arguments, extractor);
      if (extractor.world.is_lead()) fmt::print("{}", scores);
    });
  });
}

}  // namespace swav::app
