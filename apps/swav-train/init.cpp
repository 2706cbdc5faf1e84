#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "init/rules.h"
#include "init/timing.h"
#include "train/learner.h"

namespace swav::app {
namespace {

constexpr int64_t few_steps = 30;

struct InitArguments {
  init::Request request;
  fs::path file;
  std::string time;
  bool force = false;
};

std::optional<double> read_seconds(const std::string& time) {
  if (time.empty()) return std::nullopt;
  const std::optional<config::Duration> duration = config::Duration::parse(time);
  if (!duration || !duration->is_clock_time() || duration->seconds() <= 0)
    throw InputError("--time must be clock time such as 30min or 4h, got {}", time);
  return duration->seconds();
}

// A dry run: throws if the images or the weights do not suit the config. Returns the micro-batch
// that training needs, if any.
std::optional<int64_t> check_config(const init::Inputs& inputs, const std::string& yaml,
                                    std::optional<double> seconds) {
  const train::Settings settings = init::read_config(yaml);
  const train::Job job(settings, 1);
  if (seconds && job.total_steps < few_steps) {
    log::warn("{} leave room for {}, which is too few to learn from; allow more --time",
              format_seconds(*seconds), count_of(job.total_steps, "step"));
  }
  const dist::World alone;
  // Loading model.init takes real tensors, and a timed run has loaded it already.
  const bool loads = settings.model.init && !seconds;
  const train::Objective objective(job, alone, loads ? at::kCPU : at::kMeta);
  if (loads) objective.load_init(alone);
  if (settings.method.builder.open) {
    for (const std::string& note : job.images.notes()) log::warn("{}", note);
    for (const std::string& note : objective.setup.advice) log::warn("{}", note);
    for (const std::string& line : objective.setup.summary) log::info("{}", line);
  }
  return choose_micro_batch(inputs, job, objective, inputs.share_of(settings.batch_size));
}

void say_what_to_expect(const init::Inputs& inputs) {
  if (!inputs.reading.is_rgb())
    log::info("the images are read as {} {}. {}", count_of(inputs.reading.channel_count(), "band"),
              inputs.reading.has_z_scores ? "of z-scores" : "at their true values",
              inputs.reading.false_colour_note());
  if (inputs.task()) {
    if (!inputs.initial && !inputs.request.may_download)
      log::info(
          "this starts from random weights; --pretrained or --from WEIGHTS usually does far "
          "better");
    if (inputs.annotations.are_objects_rare && !inputs.request.is_any_way_up)
      log::info(
          "the objects are rare, so they may not show every direction; add --any-way-up if turning "
          "an image cannot change their classes");
    if (!inputs.request.labelled)
      log::info(
          "with held-out images as --labelled, the run would be scored, and keep its best weights");
    return;
  }
  if (!inputs.initial && inputs.teachers.empty() && !inputs.request.may_download) {
    log::info(
        "nothing is downloaded, so this starts from random weights; on a few thousand images that "
        "can cost 6 points of kNN accuracy or more beside --pretrained, or --from WEIGHTS");
  }
  if (inputs.is_familiar && inputs.teachers.empty()) {
    log::info("the weights already tell these images well apart, so expect little gain");
  } else if (inputs.is_familiar || inputs.keeps_detail) {
    const std::string& teacher = inputs.teachers.front().source;
    log::info(
        "{}, so expect little gain over the download, which `swav-train fit {} IMAGES -o "
        "model.safetensors` uses as it is; model.arch=resnet18 trains a faster network{}",
        inputs.is_familiar
            ? "the teacher already tells these images well apart, as it does everyday photos"
            : "these images have fine detail, and the student starts as the teacher to keep it",
        teacher.substr(0, teacher.find('@')),
        inputs.is_familiar ? "" : ", which sees them smaller and misses small defects");
  }
  if (!inputs.initial || inputs.request.labelled) return;
  log::info("with a few --labelled images, the run could tell whether it has helped");
}

void run_init(InitArguments& arguments) {
  const fs::path& file = arguments.file;
  if (!arguments.force && fs::exists(file))
    throw InputError("{} exists; choose another name, or add --force", file.string());
  const std::optional<double> seconds = read_seconds(arguments.time);
  arguments.request.output = "runs" / (file.empty() ? "swav" : file.stem());
  const auto inputs = init::Inputs::find(arguments.request);
  auto [sizes, budget] =
      seconds ? time_plan(inputs, *seconds) : init::TimedPlan{choose_sizes(inputs, {})};
  budget.micro_batch = check_config(inputs, write_config(inputs, sizes, budget), seconds);
  const std::string yaml = write_config(inputs, sizes, budget);
  say_what_to_expect(inputs);
  if (file.empty()) {
    fmt::print("{}", yaml);
    return;
  }
  make_folder(file.parent_path());
  write_atomically(file, yaml);
  log::info("wrote {}; give it to swav-train to start", file.string());
}

}  // namespace

void add_init(CLI::App& app) {
  auto [command, arguments] = add_command<InitArguments>(
      app, "init", "Write a config that fits these images and this machine", run_init);
  init::Request& request = arguments.request;
  add_images(command, request.images);
  command.add_option("KEYS", request.keys, "Settings to keep; the others are fitted around them")
      ->type_name("[key=value ...]");
  command.add_option("-o,--output", arguments.file, "The config; without it, standard output")
      ->type_name("FILE");
  CLI::Option* task =
      command.add_option("--task", request.task, "Learn from labels, in place of pretraining")
          ->check(CLI::IsMember(tasks::trained_names()));
  command
      .add_option("--targets", request.targets,
                  "Their masks or boxes; by default those beside them")
      ->type_name("PATH")
      ->needs(task);
  command.add_flag(
      "--pretrained", request.may_download,
      "Download a teacher and pretrained weights, which is usually best for few images");
  command
      .add_option("--from", request.initial, "Fine-tune these weights, with a low learning rate")
      ->type_name("WEIGHTS");
  command.add_option("--teacher", request.teacher, "Learn from this model")->type_name("WEIGHTS");
  command.add_option("--time", arguments.time, "Size the run by timing a few steps, as in 4h")
      ->type_name("DURATION");
  command.add_flag("--any-way-up", request.is_any_way_up,
                   "The images have no top, as from a satellite or a microscope");
  command.add_flag("--colour-matters,--color-matters", request.colour_matters,
                   "Their colours tell them apart, so keep those");
  command
      .add_option("--labelled,--labeled", request.labelled, "Images with labels, to judge the run")
      ->type_name("IMAGES");
  command.add_flag("--force", arguments.force, "Replace an existing file");
  add_overrides(command, request.overrides);
}

}  // namespace swav::app
