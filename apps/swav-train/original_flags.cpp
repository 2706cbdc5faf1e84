#include "apps/swav-train/original_flags.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"
#include "config/layers.h"
#include "config/render.h"
#include "train/start.h"

namespace swav::app {
namespace {

enum class Kind { single, list, swav_only };

struct Flag {
  std::string_view name;
  std::string_view fallback;  // the original's default
  std::string_view key{};     // where its value goes as it is, if it does
  std::string_view unit{};
  Kind kind = Kind::single;
};

constexpr Flag flags[] = {
    {"method", "swav"},
    {"data_path", ""},
    {"dump_path", "."},
    {"nmb_crops", "2", "", "", Kind::list},
    {"size_crops", "224", "", "", Kind::list},
    {"min_scale_crops", "0.14", "", "", Kind::list},
    {"max_scale_crops", "1", "", "", Kind::list},
    {"crops_for_assign", "0 1", "", "", Kind::list},
    {"nmb_prototypes", "3000", "", "", Kind::list},
    {"temperature", "0.1", "method.temperature"},
    {"epsilon", "0.05", "method.epsilon", "", Kind::swav_only},
    {"sinkhorn_iterations", "3", "method.sinkhorn_iterations", "", Kind::swav_only},
    {"queue_length", "0", "method.queue_length", "", Kind::swav_only},
    {"epoch_queue_starts", "15", "method.queue_start", " epochs", Kind::swav_only},
    {"freeze_prototypes_niters", "313", "method.freeze_prototypes", " steps", Kind::swav_only},
    {"arch", "resnet50", "model.arch"},
    {"hidden_mlp", "2048", "model.hidden_dim"},
    {"feat_dim", "128", "model.feature_dim"},
    {"epochs", "100", "train.length", " epochs"},
    {"batch_size", "64"},
    {"base_lr", "4.8", "optim.lr"},
    {"final_lr", "0", "schedule.final_lr"},
    {"warmup_epochs", "10", "schedule.warmup", " epochs"},
    {"start_warmup", "0", "schedule.start_lr"},
    {"wd", "1e-6", "optim.weight_decay"},
    {"workers", "10", "data.workers"},
    {"checkpoint_freq", "25", "checkpoint.milestones", " epochs"},
    {"seed", "31", "seed"},
    {"use_fp16", "true"},
    {"sync_bn", "pytorch"},
    {"syncbn_process_group_size", "8"},
    {"dist_url", "env://"},
    {"rank", "0"},
    {"world_size", "1"},
    {"local_rank", "0"},
};

bool is_override(const std::string& word) { return word.find('=') != std::string::npos; }

std::string as_list(const std::vector<std::string>& values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}

bool parse_switch(const std::string& word) {
  const std::string lower = lowercase(word);
  if (lower == "true" || lower == "on" || lower == "1") return true;
  if (lower == "false" || lower == "off" || lower == "0") return false;
  throw InputError("--use_fp16 must be true or false, got {}", word);
}

void print_flags() {
  fmt::print("The flags of main_swav.py and main_deepclusterv2.py, with their defaults:\n");
  for (const Flag& flag : flags)
    fmt::print("  --{:<27}{}\n", flag.name, flag.fallback.empty() ? "(required)" : flag.fallback);
  throw CLI::Success();
}

}  // namespace

void OriginalFlags::add_to(CLI::App& app) {
  app.add_flag_callback("--help-original", print_flags,
                        "List the original SwAV scripts' flags, which work in place of CONFIG");
  for (const Flag& flag : flags) {
    const std::string name(flag.name);
    // Newer launchers of PyTorch pass this one with a hyphen.
    const std::string names = "--" + name + (name == "local_rank" ? ",--local-rank" : "");
    // An empty group hides a flag from --help.
    CLI::Option* option = app.add_option(names)->group("")->default_str(std::string(flag.fallback));
    options_[name] = flag.kind == Kind::list
                         ? option->expected(1, -1)->allow_extra_args()
                         : option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
}

bool OriginalFlags::are_given() const {
  return std::ranges::any_of(options_, [](const auto& entry) {
    return entry.first != "local_rank" && entry.second->count() > 0;
  });
}

std::vector<std::string> OriginalFlags::values(const std::string& flag) const {
  const CLI::Option& option = *options_.at(flag);
  std::vector<std::string> words = option.results();
  if (option.get_allow_extra_args()) std::erase_if(words, is_override);
  return words.empty() ? CLI::detail::split(option.get_default_str(), ' ') : words;
}

int64_t OriginalFlags::count(const std::string& flag) const {
  const std::string text = value(flag);
  const int number = parse_int(text).value_or(0);
  if (number < 1) throw InputError("--{} must be an integer from 1, got {}", flag, text);
  return number;
}

std::string OriginalFlags::crops() const {
  const auto counts = values("nmb_crops");
  const auto sizes = values("size_crops");
  const auto least = values("min_scale_crops");
  const auto most = values("max_scale_crops");
  if (sizes.size() != counts.size() || least.size() != counts.size() ||
      most.size() != counts.size()) {
    throw InputError(
        "--nmb_crops, --size_crops, --min_scale_crops and --max_scale_crops need one "
        "value for each group of crops, got {}, {}, {} and {}",
        counts.size(), sizes.size(), least.size(), most.size());
  }
  std::vector<std::string> groups(counts.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    groups[i] = fmt::format("{{size: {}, count: {}, scale: [{}, {}]}}", sizes[i], counts[i],
                            least[i], most[i]);
  }
  return as_list(groups);
}

config::Node OriginalFlags::translate(int ranks, std::vector<std::string> overrides) const {
  if (!std::ranges::all_of(overrides, is_override)) {
    throw InputError(
        "give either a config file or the original scripts' flags, not both; after a "
        "config, write key=value");
  }
  config::Node config;
  const auto set = [&](std::string_view key, const std::string& yaml, std::string_view flag) {
    config::set_value(config, key, yaml, fmt::format("--{}", flag));
  };
  const std::vector<std::string> prototypes = values("nmb_prototypes");
  const bool is_named = options_.at("method")->count() > 0;
  const std::string method =
      !is_named && prototypes.size() > 1 ? "deepcluster_v2" : value("method");
  set("method.name", method, "method");
  for (const Flag& flag : flags) {
    if (flag.key.empty() || (flag.kind == Kind::swav_only && method != "swav")) continue;
    set(flag.key, value(std::string(flag.name)) + std::string(flag.unit), flag.name);
  }
  if (options_.at("data_path")->count() == 0)
    throw InputError("--data_path is required: the folder of images");
  set("data.path", config::quote(value("data_path")), "data_path");
  set("data.view", "center", "data_path");
  set("output", config::quote(value("dump_path")), "dump_path");
  set("augment.crops", crops(), "nmb_crops");
  if (method != "simclr")
    set("method.assign_crops", as_list(values("crops_for_assign")), "crops_for_assign");
  // Each method's own default is the original's.
  if (options_.at("nmb_prototypes")->count() > 0) {
    set("method.prototypes", prototypes.size() > 1 ? as_list(prototypes) : prototypes[0],
        "nmb_prototypes");
  }
  set("train.batch_size", std::to_string(count("batch_size") * ranks), "batch_size");
  set("precision", parse_switch(value("use_fp16")) ? "auto" : "fp32", "use_fp16");
  if (value("sync_bn") == "apex") {
    const int64_t images = count("batch_size") * count("syncbn_process_group_size");
    set("model.batch_norm_images", std::to_string(images), "syncbn_process_group_size");
  } else if (value("sync_bn") != "pytorch") {
    throw InputError("--sync_bn must be pytorch or apex, got {}", value("sync_bn"));
  }
  // A list takes every word up to the next flag.
  for (const auto& [name, option] : options_) {
    if (option->get_allow_extra_args())
      std::ranges::copy_if(option->results(), std::back_inserter(overrides), is_override);
  }
  config::apply_overrides(config, overrides);
  config.place.clear();
  return train::follow_run(std::move(config));
}

launch::Environment OriginalFlags::environment() const {
  // With env:// or file://, the launcher's own rendezvous serves.
  const std::string url = value("dist_url");
  const std::string_view scheme = "tcp://";
  const size_t colon = url.rfind(':');
  std::map<std::string, std::string> master;
  if (url.starts_with(scheme) && colon > scheme.size()) {
    master = {{"MASTER_ADDR", url.substr(scheme.size(), colon - scheme.size())},
              {"MASTER_PORT", url.substr(colon + 1)}};
  } else if (!url.starts_with("env://") && !url.starts_with("file://")) {
    throw InputError("--dist_url must be env://, tcp://HOST:PORT or file://PATH, got {}", url);
  }
  return [master](const std::string& name) {
    std::optional<std::string> found = launch::process_environment(name);
    return found || !master.contains(name) ? found : master.at(name);
  };
}

}  // namespace swav::app
