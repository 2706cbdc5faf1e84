#include "report/report.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "checkpoint/format.h"
#include "config/layers.h"
#include "config/node.h"
#include "config/render.h"
#include "dataset/survey.h"
#include "embed/cluster.h"
#include "eval/groups/overlap.h"
#include "outputs/gallery.h"
#include "outputs/html.h"
#include "predict/predict.h"
#include "report/figures.h"
#include "report/verdict.h"
#include "tasks/task.h"
#include "train/job.h"

namespace swav::report {
namespace {

constexpr std::string_view file_name = "report.html";
constexpr int64_t least_sample = 64;
constexpr int64_t most_sample = 4096;
constexpr int64_t values_for_a_cpu = 5'000'000'000;  // of the backbone, over the whole sample
constexpr int64_t least_for_a_prototype = 4;         // images of the sample, on average
constexpr size_t most_groups = 100;
constexpr size_t typical = 8;
constexpr int64_t predictions_shown = 16;
constexpr int64_t samples_for_a_matrix = 4;  // since its rare classes need more images

struct Curve {
  const char* field;
  const char* title;
  const char* hint;
  const char* mark = "";  // the field whose value is the dashed line
};

constexpr Curve curves[] = {
    {"loss", "Loss", "The dashed line is ln K", "ln_k"},
    {"knn_top1", "kNN top-1, %", "The dashed line is chance", "knn_chance"},
    {"val_top1", "Validation top-1, %", "The dashed line is the commonest class",
     "val_majority_top1"},
    {"val_mean_class_top1", "Balanced accuracy, %", "Should rise"},
    {"val_miou", "Validation mIoU, %", "The dashed line is the commonest class",
     "val_trivial_miou"},
    {"val_pixel_accuracy", "Pixel accuracy, %", "Should rise"},
    {"val_map", "Validation mAP, %", "Should rise"},
    {"val_map50", "AP at an IoU of 0.5, %", "Should rise"},
    {"val_r2", "Validation R²", "1 is perfect, and 0 is as good as the mean"},
    {"val_mae", "Mean absolute error", "In the targets' own units"},
    {"val_rmse", "Root mean squared error", "In the targets' own units"},
    {"val_loss", "Validation loss", "A lasting rise is overfitting"},
    {"val_pair_accuracy", "Pair accuracy, %", "Ten-fold"},
    {"val_pair_tar", "True accepts, %", "At method.false_accept_rate"},
    {"agreement", "Agreement", "Should rise; 0 is collapse"},
    {"spread", "Spread", "From 0, which is collapse, to 1"},
    {"rankme", "RankMe", "Dimensions in use"},
    {"entropy", "Entropy", "Near ln K for even clusters", "ln_k"},
    {"prototypes_in_use", "Prototypes in use", "Nearest to some image"},
    {"lr", "Learning rate", "As scheduled"},
    {"images_per_second", "Images a second", "Over all ranks"},
    {"data_wait", "Data wait", "As a share of the time"},
};

std::string show_verdict(const Verdict& verdict) {
  constexpr std::array moods = {"good", "unsure", "bad"};
  std::string reasons;
  for (const std::string& reason : verdict.reasons)
    reasons += "<p>" + html::escape(reason) + "</p>";
  return fmt::format("<div class=\"card verdict {}\"><h2>{}</h2>{}</div>\n",
                     moods.at(static_cast<size_t>(verdict.mood)), verdict.headline, reasons);
}

std::string show_curves(const History& history) {
  std::string cards;
  for (const Curve& curve : curves) {
    const std::optional<double> last = history.last(curve.field);
    if (!last) continue;
    const std::optional<double> mark = history.last(curve.mark);
    const bool lacks_its_line = *curve.mark != '\0' && !mark;
    cards += fmt::format(
        "<div class=\"card\"><h3>{} <small>{:.{}g}</small></h3><small>{}</small>{}</div>\n",
        curve.title, *last, *last < 1000 ? 3 : 6, lacks_its_line ? "" : curve.hint,
        html::line_chart(history.curves.at(curve.field), mark));
  }
  return html::block("charts", cards);
}

// The metrics such as `val_iou/road`, at step `kept` or else the last.
std::string show_classes(const History& history, std::optional<int64_t> kept) {
  if (!history.last("val_images")) return "";
  const double step = history.step_scored("val_images", kept);
  std::string rows;
  for (const auto& [field, curve] : history.curves) {
    const size_t slash = field.find('/');
    const std::optional<double> value = history.at(field, step);
    if (!field.starts_with("val_") || slash == std::string::npos || !value) continue;
    rows += fmt::format("<tr><td>{}<td>{}<td>{:.3g}\n", html::escape(field.substr(slash + 1)),
                        html::escape(field.substr(0, slash)), *value);
  }
  if (rows.empty()) return "";
  return fmt::format(
      "<h2>One by one</h2>\n{}<div class=\"card\"><table>\n{}</table></div>\n",
      html::note(fmt::format("At step {}.", with_commas(static_cast<int64_t>(step)))), rows);
}

fs::path path_in(const std::string& yaml) {
  return config::parse_yaml("path: " + yaml, "config.yaml").find("path")->text;
}

std::optional<fs::path> validation_of(const train::Settings& settings) {
  if (!settings.method.builder.open) return std::nullopt;
  const std::string& held_out = settings.config.value("method.validation");
  if (held_out == "null") return std::nullopt;
  return path_in(held_out);
}

// Of a sample of the held-out images, without those that validation leaves out.
std::string show_classifier(const fs::path& validation, const train::Settings& settings,
                            const eval::Extractor& extractor, int64_t most) {
  dataset::ImageSet all =
      dataset::ImageSet::open_labelled(validation).read_as(extractor.model.spec.reading);
  all.match_classes(extractor.model.head->outputs.classes);
  const auto evaluator = eval::classifier_evaluator(dataset::sample(all, most));
  evaluator->keep_unseen(
      eval::unseen_in(evaluator->images(), train::open_images(settings), extractor.world));
  evaluator->run(extractor);
  return show_mistakes(evaluator->confusion().value(), evaluator->images());
}

// Of held-out images, if the run has any.
std::string show_task(const Request& request, const train::Settings& settings,
                      const eval::Extractor& extractor, const dataset::ImageSet& own) {
  const std::optional<fs::path> held_out = request.images ? std::nullopt : validation_of(settings);
  const dataset::ImageSet images =
      held_out ? dataset::ImageSet::open(*held_out).read_as(own.reading()) : own;
  return html::heading("Predictions",
                       fmt::format("For some images of {}.", html::shown_path(images.source()))) +
         commands::show_predictions(extractor, dataset::sample(images, predictions_shown));
}

std::string show_images(const Request& request, const train::Settings& settings,
                        const weights::Weights& weights, const device::Hardware& hardware) {
  const dataset::ImageSet files =
      request.images ? dataset::ImageSet::open(*request.images)
                     : dataset::ImageSet::open(*settings.data.path, request.run / "images.listing");
  const bool has_task = weights::keys::task.in(weights.metadata).has_value();
  // The centres of a classifier with many classes may not fit on one device.
  const int64_t classes =
      std::ssize(weights::keys::classes.in(weights.metadata).value_or(weights::Lines()));
  const std::optional<fs::path> validation = validation_of(settings);
  const bool has_matrix = !has_task && !request.images && validation && classes > 0 &&
                          classes <= eval::Confusion::most_classes_shown;
  const model::Model model = model::load_model(
      weights, {}, has_task || has_matrix ? tasks::recognise_head : model::recognise_projection,
      hardware.device);
  const dataset::ImageSet all = files.read_as(model.spec.reading);
  const int64_t usual_sample =
      hardware.device.is_cpu()
          ? std::clamp(values_for_a_cpu / model.cost(), least_sample, most_sample)
          : most_sample;
  const dataset::ImageSet images = dataset::sample(all, request.sample.value_or(usual_sample));
  const dist::World alone;
  const eval::Extractor extractor{model, hardware, alone,
                                  eval::inference_batch(model, hardware.device),
                                  /*shows_progress=*/true};
  std::string opening = all.reading().is_rgb() ? "" : html::note(all.reading().false_colour_note());
  if (has_task && model.head) opening += show_task(request, settings, extractor, all);
  if (has_matrix && model.head) {
    opening += show_classifier(*validation, settings, extractor,
                               request.sample.value_or(samples_for_a_matrix * usual_sample));
  }
  if (settings.method.builder.is_dense) return opening;
  const eval::FeatureBatch sample = extractor.collect_on_lead(images);
  const at::Tensor points = eval::directions(sample.features).all();

  const int64_t count = std::ssize(sample.images);
  const int64_t prototypes = model.head ? model.head->outputs.clusters : 0;
  const bool by_prototype = prototypes > 0 && prototypes * least_for_a_prototype <= count;
  const commands::Assignment assignment =
      by_prototype ? commands::assign(extractor, sample.features)
                   : commands::cluster(points, std::llround(std::sqrt(count / 2.0)), settings.seed);
  const std::string caption =
      fmt::format("The most typical of {} out of {}, grouped by {}, with the weights in {}.",
                  count_of(count, "image"), with_commas(all.size()),
                  by_prototype ? "their nearest prototype" : "k-means on the backbone's features",
                  weights.file.filename().string());
  return opening +
         html::heading(
             "Map of the embeddings",
             "Images with like features lie together, by t-SNE. The distances between groups mean "
             "little.") +
         embedding_map(points, sample.images, images) +
         html::heading(
             "Patch features",
             "Their three main components as red, green and blue. Parts of one colour are alike to "
             "the backbone.") +
         patch_components(extractor, images.subset(sample.images)) +
         html::heading("Clusters", caption) +
         html::gallery(commands::list_groups(assignment, sample.images), images, most_groups,
                       typical) +
         html::heading(
             "Nearest neighbours",
             "Each marked image, then those whose backbone features are most like its own.") +
         html::neighbours(points, sample.images, images);
}

std::optional<int64_t> best_step(const fs::path& run) try {
  const formats::SafetensorsFile file(checkpoint::best_path(run));
  return checkpoint::read_contents(file.header(), file.path()).info.step;
} catch (const InputError&) {
  return std::nullopt;  // The run has none, or it is damaged and the latest stands in for it.
}

std::string show_images_if_possible(const Request& request, const config::Node& config,
                                    const device::Hardware& hardware) {
  std::string reason = "the run has no checkpoint yet";
  try {
    if (!checkpoint::saved_steps(request.run).empty()) {
      const weights::Weights weights = model::read_weights(request.run);
      std::string shown;
      train::use_saved_settings(config, weights.working_directory,
                                [&](const train::Settings& settings) {
                                  shown = show_images(request, settings, weights, hardware);
                                });
      return shown;
    }
  } catch (const InputError& error) {
    if (request.images) throw;
    log::warn("{}", error.what());
    reason = "they or the checkpoint cannot be read. If they have moved, name them with --images";
  }
  log::warn("the report shows no images: {}", reason);
  return html::heading("Clusters", fmt::format("There are no images to show: {}.", reason));
}

std::string shown_config(config::Resolved config) {
  for (config::Option& option : config.options) {
    if (!option.accepts.starts_with("a path") || option.value == "null") continue;
    option.value = config::quote(html::shown_path(path_in(option.value)));
  }
  return config.yaml();
}

}  // namespace

fs::path write_report(const Request& request, const device::Hardware& hardware) {
  const fs::path config_file = request.run / "config.yaml";
  const fs::path metrics_file = request.run / "metrics.jsonl";
  if (!fs::exists(config_file) || !fs::exists(metrics_file)) {
    throw InputError("{} holds no run that has taken a step; name the folder in a config's output",
                     request.run.string());
  }
  const config::Node config = config::load_file(config_file);
  const train::Settings settings = train::read_saved_settings(config);
  const History history = History::parse(read_file(metrics_file));
  const std::string summary = fmt::format(
      "{} on {}, from {}. At step {} and epoch {:.1f} of a run of {}.", settings.method.name,
      settings.model.arch, html::shown_path(*settings.data.path), with_commas(history.steps()),
      history.last("epoch").value_or(0), settings.length.text());
  const std::optional<int64_t> kept = best_step(request.run);
  const bool has_labels = settings.method.builder.open != nullptr;
  const Verdict verdict = judge(
      history, !has_labels && (settings.model.init || settings.method.name == "distill"), kept);
  log::info("{}", verdict.headline);
  const std::string body =
      html::note(summary) + show_verdict(verdict) + show_curves(history) +
      show_classes(history, kept) + show_images_if_possible(request, config, hardware) +
      "<h2>Config</h2>\n<pre>" + html::escape(shown_config(settings.config)) + "</pre>\n";
  fs::path file = request.run / file_name;
  write_atomically(file, html::page(html::shown_path(request.run), body));
  log::info("wrote {}", file.string());
  return file;
}

void write_final_report(const fs::path& run, const device::Options& options, c10::Device device,
                        int cpus) try {
  const fs::path latest = checkpoint::checkpoint_path(run, checkpoint::saved_steps(run).at(0));
  const fs::path page = run / file_name;
  if (fs::exists(page) && fs::last_write_time(page) >= fs::last_write_time(latest)) return;
  write_report({run}, device::set_up(options, device, cpus));
} catch (const std::exception& error) {
  log::warn("the run is safe, but has no report ({}); `swav-train report` makes one", error.what());
}

}  // namespace swav::report
