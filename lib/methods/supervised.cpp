// Training with labels: a task's head, and the held-out sets that judge it.

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "dataset/survey.h"
#include "methods/registry.h"
#include "tasks/class_names.h"
#include "tasks/validation.h"

namespace swav::methods {
namespace {

struct SupervisedOptions {
  tasks::HeadOptions head;
  std::optional<fs::path> validation;
  std::optional<fs::path> pairs;
  double false_accept_rate = tasks::usual_false_accept_rate;
  config::Duration validate_every = config::epochs(1);
  std::string keep_best = "auto";
};

// Half of what a weight file's header may take, which leaves room for escaping.
bool fit_a_header(std::string_view class_names) { return class_names.size() <= 8 << 20; }

bool is_of_pairs(std::string_view metric) { return metric.starts_with("val_pair"); }

// A list with the wrong folder should not wait for the first validation to be noticed.
void require_readable(const dataset::ImageSet& images) {
  const dataset::Survey survey = dataset::survey(dataset::sample(images, 16), 1);
  if (survey.readable > 0) return;
  throw InputError("none of the {} images tried in {} is readable ({}); check its paths",
                   survey.broken.size(), images.source().string(), survey.broken.at(0).reason);
}

class Supervised : public Method {
 public:
  Supervised(SupervisedOptions options, const Context& context)
      : options_(std::move(options)),
        images_(context.images),
        class_names_(tasks::join_class_names(images_.classes())) {
    const std::vector<std::string>& classes = images_.classes();
    if (classes.size() < 2) {
      context.config.refuse(
          "data.path",
          fmt::format(
              "has the one class `{}`; give it a folder for each class, or a `path,label` list",
              classes.at(0)));
    }
    head_ = tasks::make_head({options_.head, context.model, context.scope, context.world.all(),
                              context.world.host(), context.seed, context.features,
                              std::ssize(classes)});
    const auto add = [&](std::string_view key, const auto& open) {
      context.config.blaming(key, [&] {
        validations_.push_back(open());
        require_readable(validations_.back()->images());
      });
      context.world.require_same(key, std::to_string(validations_.back()->fingerprint()));
    };
    if (options_.validation) {
      add("method.validation", [&] {
        dataset::ImageSet held_out = dataset::ImageSet::open_labelled(*options_.validation);
        held_out.match_classes(classes);
        return tasks::validate_classes(std::move(held_out));
      });
    }
    if (options_.pairs) {
      add("method.pairs",
          [&] { return tasks::validate_pairs(*options_.pairs, options_.false_accept_rate); });
    }
  }

  at::Tensor loss(const at::Tensor& features, const Step& step) override {
    std::vector<int64_t> labels(step.shown.begin(), step.shown.end());
    for (int64_t& image : labels) image = images_.label(image);
    return head_->loss(features, labels, step.number, step.pass);
  }

  std::optional<Judging> judging() const override {
    if (validations_.empty()) return std::nullopt;
    const std::string& metric = options_.keep_best;
    const auto& judge = is_of_pairs(metric) ? validations_.back() : validations_.front();
    const double rate = metric == "val_pair_tar" ? options_.false_accept_rate : 0;
    return Judging{options_.validate_every, metric, metric == "val_loss",
                   hash(fmt::format("{} {} {}", metric, judge->fingerprint(), rate))};
  }

  Figures validate(const eval::Extractor& extractor) override {
    Figures all;
    for (const auto& validation : validations_) {
      for (const auto& [name, value] : validation->score(*head_, extractor))
        all.emplace_back("val_" + name, value);
    }
    return all;
  }

  std::map<std::string, std::string> metadata() const override {
    std::map<std::string, std::string> facts;
    if (fit_a_header(class_names_)) facts["classes"] = class_names_;
    if (options_.head.kind != tasks::HeadOptions::Kind::linear)
      facts["logit_scale"] = fmt::format("{}", options_.head.scale);
    return facts;
  }

  std::vector<std::string> describe() const override {
    return {fmt::format("classes: {}", images_.classes().size())};
  }

  std::vector<std::string> advice(int64_t /*total_steps*/) const override {
    std::vector<std::string> found;
    if (!fit_a_header(class_names_)) {
      found.emplace_back(
          "the classes' names take over 8 MiB, so the weights will know them only by their numbers "
          "in sorted order; shorter names avoid that");
    }
    for (const auto& validation : validations_)
      std::ranges::copy(validation->notes(), std::back_inserter(found));
    return found;
  }

 private:
  SupervisedOptions options_;
  const dataset::ImageSet& images_;
  std::string class_names_;
  std::unique_ptr<tasks::Head> head_;
  std::vector<std::unique_ptr<tasks::Validation>> validations_;
};

void read_validation(config::Section section, SupervisedOptions& options) {
  section
      .read("validation", options.validation,
            "Labelled images to score: class folders or a path,label list")
      .harmless();
  section.read("pairs", options.pairs, "A list of path,path,same to score, where same is 1 or 0")
      .harmless();
  section
      .read("false_accept_rate", options.false_accept_rate,
            "The share of different pairs that val_pair_tar may accept", config::fraction)
      .harmless();
  section
      .read("validate_every", options.validate_every, "How often to score them, besides at the end",
            config::interval)
      .harmless();
  std::string& metric = options.keep_best;
  section
      .choose("keep_best", metric,
              "The figure that picks best.safetensors; auto is val_top1, or else val_pair_accuracy",
              {"auto", "val_top1", "val_top5", "val_loss", "val_pair_accuracy", "val_pair_tar"})
      .harmless();
  if (metric == "auto") {
    metric = options.validation ? "val_top1" : "val_pair_accuracy";
  } else if (is_of_pairs(metric) ? !options.pairs : !options.validation) {
    section.reject("keep_best",
                   fmt::format("is {}, which needs method.{}; set that, or this to auto", metric,
                               is_of_pairs(metric) ? "pairs" : "validation"));
  }
}

}  // namespace

Builder read_supervised(config::Section section, int /*crops*/) {
  SupervisedOptions options;
  double label_share = 1;
  section.read("label_share", label_share,
               "Train on this share of the images, equally many of each class, chosen by the seed",
               {.low = 0, .high = 1, .excludes_low = true});
  options.head.read(section);
  read_validation(section, options);
  return {builder<Supervised>(options).make, label_share};
}

}  // namespace swav::methods
