#include "checkpoint/checkpoint.h"

#include <algorithm>

#include "base/log.h"
#include "checkpoint/transfer.h"

namespace swav::checkpoint {
namespace {

SharedFile open_verified(const fs::path& path) {
  auto file = std::make_shared<const formats::SafetensorsFile>(path);
  verify(*file);
  return file;
}

SharedFile open_latest(const fs::path& run) {
  const std::vector<int64_t> steps = saved_steps(run);
  for (const int64_t step : steps) {
    const fs::path path = checkpoint_path(run, step);
    try {
      auto file = open_verified(path);
      const int64_t held = read_contents(file->header(), path).info.step;
      // Resuming from it would leave it in front of every later checkpoint.
      if (held != step) throw InputError("{} holds step {}", path.string(), held);
      return file;
    } catch (const NewerFormat&) {
      throw;
    } catch (const InputError& error) {
      log::warn("skipping a damaged checkpoint: {}", error.what());
    }
  }
  if (steps.empty()) return nullptr;
  // A run in progress may have replaced them all meanwhile.
  if (saved_steps(run) != steps) return open_latest(run);
  throw InputError(
      "no checkpoint in {} is intact, from {} back; restore one from a backup, or move them away "
      "to start the run again",
      checkpoint_folder(run).string(), checkpoint_path(run, steps.front()).filename().string());
}

// Empty if the saved tensor can be restored.
std::string problem_with(const State::Entry& entry, const formats::Header& header) {
  const auto found = header.entries.find(entry.name);
  if (found == header.entries.end()) return "is not in the checkpoint";
  const formats::Header::Entry& saved = found->second;
  if (saved.shape != entry.full_shape()) {
    return fmt::format("has the shape {} in the checkpoint and {} in this run",
                       formats::format_shape(saved.shape),
                       formats::format_shape(entry.full_shape()));
  }
  const bool converts = at::isFloatingType(saved.type) && entry.tensor.is_floating_point();
  if (saved.type != entry.tensor.scalar_type() && !converts) {
    return fmt::format("has the type {} in the checkpoint and {} in this run",
                       at::toString(saved.type), at::toString(entry.tensor.scalar_type()));
  }
  return {};
}

}  // namespace

std::optional<Checkpoint> Checkpoint::share(const dist::Group& group,
                                            const std::function<SharedFile()>& find) {
  Checkpoint found;
  found.path_ = from_first_rank(group, [&] {
    found.file_ = find();
    return found.file_ ? found.file_->path().string() : "";
  });
  if (found.path_.empty()) return std::nullopt;
  found.header_ =
      formats::Header::parse(from_first_rank(group, [&] { return found.file_->header().json(); }));
  found.contents_ = read_contents(found.header_, found.path_);
  return found;
}

std::optional<Checkpoint> Checkpoint::latest(const fs::path& run, const dist::Group& group) {
  return share(group, [&] { return open_latest(run); });
}

Checkpoint Checkpoint::open(const fs::path& source, const dist::Group& group) {
  std::optional<Checkpoint> found = share(group, [&] {
    std::error_code unreadable;  // Opening it will say why.
    return fs::is_directory(source, unreadable) ? open_latest(source) : open_verified(source);
  });
  if (!found) {
    throw InputError("{} holds no checkpoints; name a run folder that has saved one, or a file",
                     source.string());
  }
  return *std::move(found);
}

Checkpoint Checkpoint::best_or_latest(const fs::path& run) {
  const bool has_best = fs::exists(best_path(run));
  if (has_best && saved_steps(run).empty()) return open(best_path(run));
  Checkpoint last = open(run);
  if (!has_best || !last.header_.entries.contains("best.score")) return last;
  try {
    Checkpoint best = open(best_path(run));
    if (best.info().step != last.info().step) {
      log::info("using the best checkpoint of {}, from step {}; for the latest, name {}",
                run.string(), best.info().step, last.path().string());
    }
    return best;
  } catch (const NewerFormat&) {
    throw;
  } catch (const InputError& error) {
    log::warn("taking the latest checkpoint, since the best is damaged: {}", error.what());
    return last;
  }
}

std::vector<Mismatch> Checkpoint::mismatches(const State& state) const {
  std::vector<Mismatch> found;
  const auto report = [&](const std::string& name, std::string problem, bool is_internal) {
    if (!is_internal) {
      throw InputError(
          "{} is of another model: {} {}; use the checkpoint's settings, or start a new run from "
          "its weights with model.init",
          path_.string(), name, problem);
    }
    found.push_back({name, std::move(problem)});
  };
  for (const State::Entry& entry : state.entries()) {
    if (std::string problem = problem_with(entry, header_); !problem.empty())
      report(entry.name, std::move(problem), entry.role == State::Role::internal);
  }
  for (const auto& [name, saved] : header_.entries) {
    if (!state.find(name))
      report(name, "is not in this run", !contents_.model_names.contains(name));
  }
  return found;
}

void Checkpoint::restore(const State& state, const dist::Group& group) const {
  const std::vector<Mismatch> fresh = mismatches(state);
  for (const State::Entry& entry : state.entries()) {
    if (std::ranges::count(fresh, entry.name, &Mismatch::name) > 0) continue;
    distribute(file_ ? file_->read(entry.name).to(entry.tensor.scalar_type()) : at::Tensor(), entry,
               group);
  }
}

formats::Tensors Checkpoint::model_tensors() const {
  formats::Tensors tensors;
  for (const auto& [name, saved] : header_.entries) {
    if (contents_.model_names.contains(name)) tensors[name] = file_->read(name);
  }
  return tensors;
}

formats::Tensors Checkpoint::tensors_under(const std::string& prefix) const {
  formats::Tensors tensors;
  for (const auto& [name, saved] : header_.entries) {
    if (name.starts_with(prefix)) tensors[name.substr(prefix.size())] = file_->read(name);
  }
  return tensors;
}

}  // namespace swav::checkpoint
