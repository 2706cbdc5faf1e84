// Telling classes apart, and scoring that on labelled images or on pairs.

#include <algorithm>
#include <numbers>

#include "base/error.h"
#include "base/hash.h"
#include "tasks/classification/heads.h"
#include "tasks/classification/word_vectors.h"
#include "tasks/validation.h"

namespace swav::tasks {
namespace {

struct ClassificationOptions {
  ClassifierOptions head;
  WordVectorOptions words;
  std::optional<fs::path> validation;
  std::optional<fs::path> pairs;
  double false_accept_rate = eval::usual_false_accept_rate;
  config::Duration validate_every = config::epochs(1);
  std::string keep_best = "auto";
};

bool is_of_pairs(std::string_view metric) { return metric.starts_with("val_pair"); }

std::optional<methods::Validation> make_validation(const ClassificationOptions& options,
                                                   const Classifier& head, const Context& context) {
  methods::Validation validation{.every = options.validate_every, .metric = options.keep_best};
  const auto& evaluators = validation.evaluators;
  const image::Reading& reading = context.images.reading();
  if (options.validation)
    add_evaluator(validation, context, "method.validation", [&] {
      return head.evaluator({.images = *options.validation, .reading = reading});
    });
  if (options.pairs)
    add_evaluator(validation, context, "method.pairs", [&] {
      return eval::pair_evaluator(*options.pairs, options.false_accept_rate, reading);
    });
  if (evaluators.empty()) return std::nullopt;

  const std::string& metric = options.keep_best;
  const auto& source = is_of_pairs(metric) ? evaluators.back() : evaluators.front();
  const double rate = metric == "val_pair_tar" ? options.false_accept_rate : 0;
  validation.is_lower_better = metric == "val_loss";
  validation.fingerprint = hash(fmt::format("{} {} {}", metric, source->fingerprint(), rate));
  return validation;
}

class Classification : public methods::Method {
 public:
  Classification(const ClassificationOptions& options, const Context& context)
      : head_(*attach_classifier(context.model, options.head, {.classes = context.images.classes()},
                                 context.seed, context.world.all(), context.world.host())) {
    const std::vector<std::string>& classes = context.images.classes();
    if (classes.size() < 2) {
      context.config.refuse(
          "data.path",
          fmt::format(
              "has the one class `{}`; give it a folder for each class, or a `path,label` list",
              classes.at(0)));
    }
    context.setup.summary.push_back(fmt::format("classes: {}", classes.size()));
    if (!weights::keys::classes.in(head_.metadata())) {
      context.setup.advice.emplace_back(
          "the classes' names take over 8 MiB, so the weights will know them only by their numbers "
          "in sorted order; shorter names avoid that");
    }
    context.setup.validation = make_validation(options, head_, context);
    if (options.words.file) words_.emplace(options.words, context);
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor plain = head_.loss(features.pooled, step.batch.labels, step.number, step.pass);
    return words_ ? plain.add(words_->loss(features.maps, step.batch.labels)) : plain;
  }

 private:
  const TrainableClassifier& head_;
  std::optional<WordVectorLoss> words_;
};

void read_validation(config::Section section, ClassificationOptions& options) {
  section.read("validation", options.validation,
               "Labelled images to score: class folders or a path,label list");
  section.read("pairs", options.pairs, "A list of path,path,same to score, where same is 1 or 0");
  section.read("false_accept_rate", options.false_accept_rate,
               "The share of different pairs that val_pair_tar may accept", config::fraction);
  section.read("validate_every", options.validate_every,
               "How often to score them, besides at the end", config::interval);
  std::string& metric = options.keep_best;
  section.choose(
      "keep_best", metric,
      "The metric that picks best.safetensors; auto is val_top1, or else val_pair_accuracy",
      {"auto", "val_top1", "val_top5", "val_mean_class_top1", "val_loss", "val_pair_accuracy",
       "val_pair_tar"});
  if (metric == "auto") {
    metric = options.validation ? "val_top1" : "val_pair_accuracy";
  } else if (is_of_pairs(metric) ? !options.pairs : !options.validation) {
    section.reject("keep_best",
                   fmt::format("is {}, which needs method.{}; set that, or this to auto", metric,
                               is_of_pairs(metric) ? "pairs" : "validation"));
  }
}

Builder read_classification(config::Section section, std::string_view head) {
  ClassificationOptions options;
  options.head.read(section, head);
  options.words.read(section);
  read_validation(section.harmless(), options);
  Builder found = methods::builder<Classification>(options);
  if (options.words.file) found.want = model::Want::maps;
  if (head == "linear") found.head_modules = {"fc"};
  found.open = [](const LabelledImages& data, double share, uint64_t seed) {
    return dataset::balanced_share(dataset::ImageSet::open_labelled(data.images, data.listing),
                                   share, seed)
        .read_as(data.reading);
  };
  return found;
}

Task classification_task() {
  return {.name = "classification",
          .heads = {"linear", "arcface", "cosface"},
          .read = read_classification,
          .recognise = recognise_classifier};
}

const Registry<Task> classification_entry(classification_task);

}  // namespace

void ClassifierOptions::read(config::Section section, std::string_view head) {
  if (head != "linear") kind = head == "arcface" ? Kind::arcface : Kind::cosface;
  section.read("label_smoothing", label_smoothing,
               "The share of each target that is spread over all classes", config::fraction);
  section.read(
      "classifier_std", classifier_std,
      "Initialise a linear head with this standard deviation and a bias of 0; null is as nn.Linear",
      config::above(0));
  config::Auto<double> m1;
  config::Auto<double> m2;
  config::Auto<double> m3;
  section.read("m1", m1, "The true class's cosine becomes cos(m1 * angle + m2) - m3; auto is 1",
               config::between(0.1, 2));
  section.read("m2", m2, "In radians; auto is 0.5 for arcface, else 0", config::between(0, 1.5));
  section.read("m3", m3, "auto is 0.35 for cosface, else 0", config::between(0, 1));
  section.read("scale", scale, "A margin head's logits are its cosines times this",
               config::above(0));
  section.read("sample_classes", sample_classes,
               "The share of class centres in each step, the batch's own among them (Partial FC)",
               {.low = 0, .high = 1, .excludes_low = true});
  margin = {m1.value_or(1), m2.value_or(kind == Kind::arcface ? 0.5 : 0),
            m3.value_or(kind == Kind::cosface ? 0.35 : 0)};

  if (kind != Kind::linear) {
    if (classifier_std) section.reject("classifier_std", "is for method.head: linear; remove it");
    if (margin.m1 * std::numbers::pi / 2 + margin.m2 >= std::numbers::pi) {
      section.reject("m1",
                     "with m2 takes a right angle, where training starts, past 180 degrees, so the "
                     "loss would push images away from their class; lower either");
    }
    return;
  }
  for (const auto& [key, is_set] : {std::pair("m1", m1.has_value()),
                                    {"m2", m2.has_value()},
                                    {"m3", m3.has_value()},
                                    {"scale", scale != ClassifierOptions().scale},
                                    {"sample_classes", sample_classes != 1}}) {
    if (is_set) section.reject(key, "needs a margin head; set method.head to arcface or cosface");
  }
}

}  // namespace swav::tasks
