#include "weights/weights.h"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"
#include "formats/pytorch_file.h"
#include "formats/safetensors.h"
#include "weights/origin.h"

namespace swav::weights {
namespace {

std::string_view module_of(std::string_view name) { return name.substr(0, name.find('.')); }

bool is_optional(std::string_view name) { return name.ends_with(".num_batches_tracked"); }

// Empty if the file can fill the entry, or need not.
std::string mismatch_of(const State::Entry& entry, const formats::Tensors& tensors) {
  const auto found = tensors.find(entry.name);
  if (found == tensors.end()) return is_optional(entry.name) ? "" : entry.name + " is missing";
  const at::Tensor& given = found->second;
  if (given.sizes() != entry.full_shape()) {
    return fmt::format("{} has the shape {}, not {}", entry.name,
                       formats::format_shape(given.sizes()),
                       formats::format_shape(entry.full_shape()));
  }
  if (entry.tensor.is_floating_point() && !given.is_floating_point())
    return entry.name + " holds integers";
  if (!formats::is_finite(given.to(entry.tensor.scalar_type())))
    return entry.name + " is not finite";
  return {};
}

std::set<std::string_view> backbone_modules(const State& state) {
  std::set<std::string_view> modules;
  for (const State::Entry& entry : state.entries()) {
    if (entry.role != State::Role::internal && entry.part == State::Part::backbone)
      modules.insert(module_of(entry.name));
  }
  return modules;
}

// The head's modules that the file cannot fill. Throws if it cannot fill the backbone.
std::set<std::string_view> unfit_heads(const Weights& weights, const State& state) {
  std::set<std::string_view> heads;
  std::vector<std::string> problems;
  for (const State::Entry& entry : state.entries()) {
    if (entry.role == State::Role::internal) continue;
    std::string problem = mismatch_of(entry, weights.tensors);
    if (problem.empty()) continue;
    if (entry.part == State::Part::head) {
      heads.insert(module_of(entry.name));
    } else {
      problems.push_back(std::move(problem));
    }
  }
  // Every tensor of a ResNet-18 is also in a ResNet-34, which is another network all the same.
  const std::set<std::string_view> backbone = backbone_modules(state);
  for (const auto& [name, tensor] : weights.tensors) {
    if (backbone.contains(module_of(name)) && !is_optional(name) && !state.find(name))
      problems.push_back(name + " is not in the model");
  }
  if (problems.empty()) return heads;

  constexpr size_t shown = 3;
  if (problems.size() > shown + 1) {
    problems[shown] = fmt::format("and {} more", problems.size() - shown);
    problems.resize(shown + 1);
  }
  throw InputError(
      "{} does not fit the backbone: {}; check that the file is complete, and that model.arch and "
      "its keys, such as model.width and model.stem, describe it",
      weights.file.string(), fmt::join(problems, ", "));
}

at::Tensor own_part(const at::Tensor& whole, const State::Entry& entry, const dist::Group& ranks) {
  if (!entry.sharding) return whole;
  const dist::Share share = dist::Share::of(entry.sharding->total, ranks);
  return whole.narrow(entry.sharding->dim, share.begin, share.count);
}

// "backbone (318 tensors), fc (2 tensors)"
std::string list_parts(const LoadReport::Counts& counts) {
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [part, count] : counts)
    parts.push_back(fmt::format("{} ({})", part, count_of(count, "tensor")));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

int64_t Weights::extent(std::string_view name, int64_t dimensions, int64_t dim) const {
  const auto found = tensors.find(name);
  return found != tensors.end() && found->second.dim() == dimensions ? found->second.size(dim) : 0;
}

std::string LoadReport::summary() const {
  std::string text = "loaded " + list_parts(loaded);
  if (!fresh.empty()) text += "; left fresh, as the file has none to fit: " + list_parts(fresh);
  if (!skipped.empty()) text += "; skipped in the file: " + list_parts(skipped);
  return text;
}

LoadReport load_weights(const Weights& weights, const State& state, const dist::Group& ranks) {
  const std::set<std::string_view> unfit = unfit_heads(weights, state);
  LoadReport report;
  formats::Tensors unused = weights.tensors;
  for (const State::Entry& entry : state.entries()) {
    if (entry.role == State::Role::internal) continue;
    const bool is_backbone = entry.part == State::Part::backbone;
    const std::string module(is_backbone ? "backbone" : module_of(entry.name));
    if (unfit.contains(module)) {
      ++report.fresh[module];
    } else if (const auto given = unused.extract(entry.name)) {
      entry.tensor.detach().copy_(own_part(given.mapped(), entry, ranks));
      ++report.loaded[module];
    }
  }
  for (const auto& [name, tensor] : unused) ++report.skipped[std::string(module_of(name))];
  return report;
}

void write_weights(const fs::path& path, const formats::Tensors& tensors,
                   formats::Metadata metadata) {
  keys::format.set(metadata, "pt");
  keys::version.set(metadata, "1");
  for (const auto& [key, value] : public_origin(metadata)) metadata[key] = value;
  for (const TeacherKeys& teacher : teacher_keys) {
    metadata.erase(teacher.given.name);
    metadata.erase(teacher.spec.name);
  }
  if (const std::string extension = lowercase(path.extension().string());
      extension == ".pth" || extension == ".pt") {
    formats::write_pytorch_file(path, tensors, metadata);
  } else {
    formats::write_safetensors(path, tensors, metadata);
  }
}

}  // namespace swav::weights
