// dist-scenario NAME VICTIM TIMEOUT [NPROC [MAX_RESTARTS]]: a small job for the tests to launch, in
// which the rank VICTIM is the odd one out.

#include <csignal>
#include <map>
#include <source_location>
#include <thread>

#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "distributed/gradient_averager.h"
#include "distributed/world.h"
#include "launch/signals.h"
#include "launch/supervisor.h"

namespace swav::dist {
namespace {

using namespace std::chrono_literals;

struct Job {
  const World& world;
  Options options;
  bool is_victim;
};

void check(bool holds, std::source_location place = std::source_location::current()) {
  if (!holds) throw Error("the check on line {} failed", place.line());
}

void check_group(const Group& group) {
  const auto part = [](int64_t count, int rank) {
    return at::arange(count).add(rank).remainder(3);
  };
  for (const int64_t count : {0, 1, 7, 100'000}) {
    for (const auto type : {at::kBool, at::kByte, at::kLong, at::kDouble, at::kBFloat16}) {
      const at::Tensor own = part(count, group.rank()).to(type);
      const at::Tensor all = group.gather(own);
      for (int r = 0; r < group.size(); ++r) check(all[r].equal(part(count, r).to(type)));
      group.broadcast(own, group.size() - 1);
      check(own.equal(part(count, group.size() - 1).to(type)));
    }
    for (const auto type : {at::kLong, at::kFloat, at::kDouble}) {
      const at::Tensor total = part(count, group.rank()).to(type);
      group.sum(total);
      for (int r = 0; r < group.size(); ++r) total.sub_(part(count, r));
      check(!total.any().item<bool>());
    }
  }
  const at::Tensor scalar = at::arange(4, at::kFloat)[2];
  group.sum(scalar);
  check(scalar.item<int>() == 2 * group.size());
}

void collectives(const Job& job) {
  const World& world = job.world;
  check_group(world.all());
  const Group& pair = world.neighbours(2);
  check_group(pair);
  check(pair.gather(at::full({}, world.rank()))[0].item<int>() == world.rank() / 2 * 2);
  check(world.agree({world.rank(), -world.rank()}) == std::vector<int64_t>{world.size() - 1, 0});
  const auto texts = world.gather_text(std::string(world.rank(), 'x'));
  for (int r = 0; r < world.size(); ++r) check(texts.at(r) == std::string(r, 'x'));
  world.require_same("text", "the same");
}

// Each layer makes a blocking collective in the backward pass, as synchronised batch norm does.
void gradients(const Job& job) {
  for (const auto precision : {GradientPrecision::float32, GradientPrecision::bfloat16}) {
    std::vector<GradientAverager::Parameter> layers(6);
    for (auto& layer : layers) layer.tensor = at::ones({50'000}).requires_grad_();
    GradientAverager averager(layers, job.world.gradients(),
                              {.gradient_precision = precision, .bucket_megabytes = 0.1});
    for (int step = 0; step < 3; ++step) {
      at::Tensor x = at::full({50'000}, 3.0 * (job.world.rank() + 1));
      for (const auto& layer : layers) {
        x = x.mul(layer.tensor);
        x.register_hook([&](const at::Tensor&) { job.world.all().sum(at::ones({8})); });
      }
      averager.zero();
      averager.arm();
      x.sum().backward();
      averager.finish();
      const double mean = 1.5 * (job.world.size() + 1);
      for (const auto& layer : layers) check(layer.tensor.grad().eq(mean).all().item<bool>());
    }
  }
}

void step_until_stopped(const Job& job) {
  log::write(log::Level::error, fmt::format("rank {} is process {};", job.world.rank(), getpid()));
  while (true) {
    job.world.throw_if_stopped();
    std::this_thread::sleep_for(20ms);
  }
}

void lead_fails(const Job& job) {
  try {
    job.world.on_lead([] { throw InputError("no such folder"); });
    check(false);
  } catch (const InputError& error) {
    check(std::string(error.what()) == "no such folder");
  }
  job.world.on_lead([] { throw InputError("the folder is taken"); });
}

void slow(const Job& job) {
  const double seconds = 1.5 * job.options.timeout.seconds();
  job.world.on_lead([&] { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); });
  for (const Stopwatch watch; job.is_victim && watch.seconds() < seconds;) {
    std::this_thread::sleep_for(50ms);
  }
}

std::function<void(const Job&)> victim_does(void (*action)()) {
  return [action](const Job& job) {
    if (job.is_victim) action();
    job.world.throw_if_stopped();
  };
}

const std::map<std::string, std::function<void(const Job&)>> scenarios = {
    {"nothing", [](const Job&) {}},
    {"collectives", collectives},
    {"gradients", gradients},
    {"steps", step_until_stopped},
    {"lead-fails", lead_fails},
    {"slow", slow},
    {"dies", victim_does([] { raise(SIGKILL); })},
    {"freezes", victim_does([] { raise(SIGSTOP); })},
    {"hangs", victim_does([] { pause(); })},
    {"throws", victim_does([] { throw InputError("an unreadable image"); })},
    {"deadlocks",
     [](const Job& job) {
       (job.is_victim ? job.world.gradients() : job.world.host()).sum(at::ones({1}));
     }},
    {"differs",
     [](const Job& job) {
       job.world.require_same("config",
                              job.is_victim ? "seed: 1\nlr: 0.3\n" : "seed: 1\nlr: 0.6\n");
     }},
};

int run(const std::vector<std::string>& words) {
  launch::LaunchOptions launch;
  if (words.size() > 3) launch.nproc = words[3];
  if (words.size() > 4) launch.max_restarts = std::stoi(words[4]);
  if (const std::optional<int> status = launch::supervise(launch, [] { return 0; })) return *status;

  const Options options{.timeout = config::seconds(std::stod(words.at(2)))};
  World world(launch::find_placement(), options);
  const Job job{world, options, world.rank() == std::stoi(words.at(1))};
  world.run([&] { scenarios.at(words.at(0))(job); });
  return 0;
}

}  // namespace
}  // namespace swav::dist

int main(int argc, char** argv) try {
  swav::launch::catch_stop_signals();
  return swav::dist::run({argv + 1, argv + argc});
} catch (const swav::Interrupted&) {
  return 75;
} catch (const std::exception& error) {
  swav::log::write(swav::log::Level::error, error.what());
  return dynamic_cast<const swav::InputError*>(&error) ? 2 : 1;
}
