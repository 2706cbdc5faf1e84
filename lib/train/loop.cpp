#include "train/loop.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "checkpoint/format.h"
#include "launch/signals.h"
#include "train/checks/broken_images.h"
#include "train/checks/changes.h"
#include "train/checks/memory_check.h"
#include "train/checks/preflight.h"
#include "train/evaluations.h"
#include "train/interval.h"
#include "train/learner.h"
#include "train/logger.h"
#include "train/start.h"

namespace swav::train {
namespace {

// What all ranks do after a step.
struct Due {
  bool report_broken;
  bool log;
  Evaluations::Set evaluate;
  bool save;
  bool stop;
  bool check_images;
};

class Loop {
 public:
  Loop(const Job& job, const dist::World& world, Learner& learner, eval::Evaluator* knn,
       RunFolder& folder, at::Device device);

  void run();

 private:
  void take_steps(int64_t end_step);
  std::optional<device::Batch> fetch(device::Feed& feed);
  Due agree(std::span<const dataset::Broken> broken,
            const std::optional<device::Batch>& next) const;
  void prepare();
  std::function<void()> saver();
  void check_images();
  void save();
  void save_before_failing();

  const Job& job_;
  const dist::World& world_;
  Learner& learner_;
  RunFolder& folder_;
  Logger logger_;
  BrokenImages broken_;
  Evaluations evaluations_;
  Interval logging_;
  Interval saving_;
  std::string outage_;               // why this rank has no next batch
  std::exception_ptr server_fault_;  // if that is an Outage
  int64_t step_;                     // steps completed
};

void Loop::take_steps(int64_t end_step) {
  if (step_ >= end_step) return;
  device::Feed feed = learner_.feed(step_, end_step);
  learner_.prepare(step_, saver());
  std::optional<device::Batch> batch;
  world_.sharing_outages([&] { batch = feed.next(); });
  while (batch) {
    const Stopwatch watch;
    const double waited = feed.seconds_waited();
    const monitor::StepResult result = learner_.step(step_++, *batch);
    const std::vector<dataset::Broken> broken = std::move(batch->broken);
    // The next batch comes before the ranks agree, so that they can all save if it cannot.
    batch = fetch(feed);
    const Due due = agree(broken, batch);
    logger_.add_step(step_, result, watch.seconds(), feed.seconds_waited() - waited);

    folder_.record();
    folder_.store().throw_if_failed();
    if (due.report_broken) broken_.add(broken);
    if (due.log) {
      logger_.write_line(step_, broken_.count());
      logging_.done();
    }
    if (due.evaluate != 0) evaluations_.run(due.evaluate, step_);
    if (step_ == job_.total_steps) break;
    if (due.stop) throw Interrupted("a signal");
    if (due.check_images) {
      world_.sharing_outages([&] {
        if (server_fault_) std::rethrow_exception(server_fault_);
      });
    }
    if (due.check_images || broken_.are_too_many()) check_images();
    if (due.save) save();
    if (batch) prepare();
  }
}

void Loop::prepare() try { learner_.prepare(step_, saver()); } catch (const InputError& error) {
  throw Error("{}", error.what());  // Not bad input: the images were readable until now.
}

// No steps pass during prepare(), so an interval in steps falls back to the default in minutes.
std::function<void()> Loop::saver() {
  return [this, since = Stopwatch()]() mutable {
    const config::Duration& every = job_.settings.checkpoint.every;
    const double seconds = (every.is_clock_time() ? every : checkpoint::Options().every).seconds();
    if (world_.agree({world_.is_lead() && since.seconds() >= seconds})[0] == 0) return;
    save();
    since.restart();
  };
}

void Loop::run() {
  const fs::path& output = job_.settings.output;
  if (step_ >= job_.total_steps && evaluations_.pending() == 0) {
    log::info("the run in {} has finished its {}; raise train.length to continue", output.string(),
              count_of(step_, "step"));
    evaluations_.log_best();
    return;
  }
  folder_.open();
  logger_.open();
  try {
    evaluations_.run(evaluations_.pending(), step_);
    if (step_ < job_.full_size_step) take_steps(std::min(job_.full_size_step, job_.total_steps));
    take_steps(job_.total_steps);
  } catch (const Interrupted&) {
    save();
    folder_.store().wait();
    throw Interrupted("stopped by a signal at step {} of {}, and saved; the same command resumes",
                      step_, job_.total_steps);
  } catch (const Outage&) {
    save_before_failing();
    throw;
  }
  save();
  folder_.store().wait();
  log::info("finished {}; the weights are in {}", count_of(step_, "step"),
            checkpoint::checkpoint_path(output, step_).string());
  evaluations_.log_best();
}

Loop::Loop(const Job& job, const dist::World& world, Learner& learner, eval::Evaluator* knn,
           RunFolder& folder, at::Device device)
    : job_(job),
      world_(world),
      learner_(learner),
      folder_(folder),
      logger_(job, world, folder, learner.objective(), device),
      broken_(job, world, learner.state()),
      evaluations_(job, world, learner, knn, logger_, folder),
      logging_(job.settings.log_every, job),
      saving_(job.settings.checkpoint.every, job),
      step_(folder.first_step()) {
  if (folder.origin() == RunFolder::Origin::fresh) {
    learner.start();
  } else {
    folder.restore(learner.model());
    evaluations_.resume();
    broken_.reset_if_too_many();
  }
}

std::optional<device::Batch> Loop::fetch(device::Feed& feed) try {
  return feed.next();
} catch (const Outage& error) {
  server_fault_ = std::current_exception();
  outage_ = error.what();
  return std::nullopt;
} catch (const InputError& error) {
  outage_ = error.what();
  return std::nullopt;
}

// Saves and throws if the run cannot go on with its images.
void Loop::check_images() try {
  // If the file system has gone, training must not continue on replacement images.
  constexpr size_t spot_check = 8;
  folder_.require_images(broken_.are_too_many() ? SIZE_MAX : spot_check);
  for (const std::string& outage : world_.gather_text(outage_)) {
    if (!outage.empty()) throw Error("{}", outage);
  }
  if (broken_.are_too_many()) broken_.refuse();
} catch (const Error&) {
  save_before_failing();
  throw;
}

void Loop::save_before_failing() {
  save();
  world_.on_lead([&] { folder_.store().wait(); });
  log::info("saved step {}; the same command resumes", step_);
}

Due Loop::agree(std::span<const dataset::Broken> broken,
                const std::optional<device::Batch>& next) const {
  const bool lead = world_.is_lead();
  const std::vector<int64_t> any = world_.agree(
      {broken_.has_new(broken), lead && logging_.is_due(step_), lead ? evaluations_.due(step_) : 0,
       lead && (saving_.is_due(step_) || folder_.store().is_milestone(step_)),
       launch::stop_requested(), !outage_.empty() || (next && broken_.has_new(next->broken))});
  return {any[0] != 0, any[1] != 0, any[2], any[3] != 0, any[4] != 0, any[5] != 0};
}

void Loop::save() {
  logger_.check_finite();
  folder_.save(learner_.model(), step_, logger_.syncer());
  saving_.done();
}

void log_batching(const Job& job, const device::Hardware& hardware) {
  if (job.micro_batch < job.images_per_rank) {
    log::info("a rank's {} go through the backbone in micro-batches of {} (train.micro_batch)",
              count_of(job.images_per_rank, "image"), job.micro_batch);
  }
  log::info(
      "prefetching takes {:.1f} MB on each rank, and decoded images up to {:g} GB (data.cache_gb)",
      device::Feed::bytes(job.images, job.loader_settings(hardware.workers), hardware.device) / 1e6,
      job.settings.data.cache_gb);
}

}  // namespace

void train(const Settings& settings, const ResumeFlags& flags, const dist::World& world,
           at::Device device) try {
  world.require_same("config", settings.config.yaml());
  const device::Hardware hardware = device::set_up(settings.device, device, world.cpus());
  world.require_same("precision", c10::toString(hardware.type));
  const Job job(settings, world.size());
  world.require_same("image list", image_list_id(job.images));
  world.require_same("value range", job.settings.config.value("data.value_range"));
  const std::unique_ptr<eval::Evaluator> knn = open_knn(job.settings, world);

  run_within_memory(job, world, hardware, [&] {
    Learner learner(job, world, hardware);
    RunFolder folder(job, flags, world, hardware);
    Loop loop(job, world, learner, knn.get(), folder, device);
    log::info("{} on {} with {}: {}, {} of {}; {} on {}", settings.method.name, settings.model.arch,
              count_of(learner.model().parameter_count(), "parameter"),
              count_of(job.images.size(), "image"), count_of(job.total_steps, "step"),
              settings.batch_size, count_of(world.size(), "rank"), hardware.text());
    log_batching(job, hardware);
    if (world.is_lead()) warn_about_settings(job, learner.objective());
    loop.run();
  });
} catch (const Unavailable& error) {
  refuse_unknown_server(settings.output, error);
  throw;
} catch (const InputError& error) {
  // A restart during an outage is no mistake of the user's.
  if (has_lost_images(settings)) throw Error("the run's images have vanished: {}", error.what());
  throw;
}

}  // namespace swav::train
