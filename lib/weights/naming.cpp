#include "weights/naming.h"

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "weights/origin.h"

namespace swav::weights {
namespace {

constexpr size_t most_candidates = 64;

struct Found : Candidate {
  std::string family;

  std::string_view name() const {
    return std::string_view(prefix).substr(0, prefix.find_last_not_of('.') + 1);
  }
};

// An average of the trained network, by the words that MoCo, BYOL, ALBEF, timm and others have for
// it. A teacher is not among them, since DINO's is the one to use.
bool is_momentum_copy(const Found& found) {
  constexpr std::string_view words[] = {"momentum", "ema", "k",   "key",      "m",     "target",
                                        "slow",     "swa", "avg", "averaged", "shadow"};
  std::string text = lowercase(found.prefix);
  std::ranges::replace(text, '_', '.');
  return std::ranges::any_of(words, [&](std::string_view word) {
    return ('.' + text).find(fmt::format(".{}.", word)) != std::string::npos;
  });
}

formats::Tensors tensors_of(const Found& found, const formats::Tensors& all) {
  formats::Tensors own;
  for (const auto& [name, tensor] : all) {
    if (!name.starts_with(found.prefix)) continue;
    if (std::string renamed = found.rename(name.substr(found.prefix.size())); !renamed.empty())
      own.emplace(std::move(renamed), tensor);
  }
  return own;
}

bool are_equal(const formats::Tensors& some, const formats::Tensors& others) {
  return std::ranges::equal(some, others, [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.dtype() == b.second.dtype() && a.second.equal(b.second);
  });
}

// Keeps those of which it holds, if there are any, and says whether there are.
bool prefer(std::vector<Found>& found, const std::function<bool(const Found&)>& holds) {
  if (std::ranges::none_of(found, holds)) return false;
  std::erase_if(found, std::not_fn(holds));
  return true;
}

// Its authors publish and score the teacher, which is an average of the student. A teacher of
// another shape has taught the student, and the choice is then the user's.
void prefer_dinos_teacher(std::vector<Found>& found, const formats::Tensors& all) {
  if (found.size() != 2) return;
  const auto is_under = [](const Found& one, std::string_view word) {
    return ('.' + one.prefix).find(fmt::format(".{}.", word)) != std::string::npos &&
           one.prefix.ends_with("backbone.");
  };
  const auto same_shape = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.sizes() == b.second.sizes();
  };
  if (is_under(found[0], "student") && is_under(found[1], "teacher") &&
      std::ranges::equal(tensors_of(found[0], all), tensors_of(found[1], all), same_shape))
    found.erase(found.begin());
}

std::string list_names(const std::vector<Found>& found) {
  return fmt::format("`{}`", fmt::join(found | std::views::transform(&Found::name), "`, `"));
}

Found choose(std::vector<Found> found, const Weights& weights) {
  const std::optional<std::string>& wanted = weights.wanted;
  const std::string all = list_names(found);
  const auto mentions = [&](const Found& one) {
    return ('.' + one.prefix).find('.' + *wanted + '.') != std::string::npos;
  };
  if (wanted && !prefer(found, [&](const Found& one) { return one.name() == *wanted; }) &&
      !prefer(found, mentions))
    throw InputError("{} has no backbone under `{}`; name one of {}", weights.file.string(),
                     *wanted, all);
  // The usual places of the model in a training script's checkpoint.
  for (const std::string place : {"state_dict.", "model_state_dict.", "model.", ""}) {
    if (!prefer(found, [&](const Found& one) { return one.prefix.starts_with(place); })) continue;
    prefer(found, [&](const Found& one) {
      return one.prefix == place || one.prefix == place + "module.";
    });
    break;
  }
  prefer(found, std::not_fn(is_momentum_copy));
  prefer_dinos_teacher(found, weights.tensors);
  const formats::Tensors first = tensors_of(found.front(), weights.tensors);
  const auto is_alias = [&](const Found& one) {
    return are_equal(tensors_of(one, weights.tensors), first);
  };
  if (std::all_of(found.begin() + 1, found.end(), is_alias)) return found.front();
  throw InputError("{0} holds several backbones, under {1}; name one, as in '{0}#{2}'",
                   weights.file.string(), all, found.front().name());
}

// The chosen backbone under its own names, and whatever lies beside it, such as a head, without the
// modules that they have in common.
formats::Tensors unwrap(const formats::Tensors& all, const Found& chosen,
                        const std::vector<Found>& found) {
  formats::Tensors kept = tensors_of(chosen, all);
  std::multimap<size_t, std::string, std::greater<>> beside;  // by what they share, the most first
  for (const std::string& name : std::views::keys(all)) {
    const auto holds_it = [&](const Found& one) {
      return name.starts_with(one.prefix) && !one.rename(name.substr(one.prefix.size())).empty();
    };
    if (std::ranges::any_of(found, holds_it)) continue;
    const std::string common(name.begin(), std::ranges::mismatch(name, chosen.prefix).in1);
    beside.emplace(common.rfind('.') + 1, name);
  }
  for (const auto& [shared, name] : beside) kept.emplace(name.substr(shared), all.at(name));
  return kept;
}

// DINO's own checkpoints have another name than DINOv2's for the same head.
void adopt_dino_head(formats::Tensors& tensors) {
  if (!tensors.contains("head.last_layer.weight_v")) return;
  formats::Tensors renamed;
  for (const auto& [name, tensor] : tensors)
    renamed.emplace(name.starts_with("head.") ? "dino_" + name : name, tensor);
  tensors = std::move(renamed);
}

// timm's ViTs and transformers have other names for `fc`, and keep its classes in config.json.
void adopt_classifier(Weights& weights, const Card& card) {
  for (const std::string module : {"head", "classifier", "classifier.1"}) {
    if (weights.extent(module + ".weight", 2, 0) == 0 ||
        !weights.tensors.contains(module + ".bias"))
      continue;
    for (const char* kind : {".weight", ".bias"})
      weights.tensors.emplace(std::string("fc") + kind,
                              weights.tensors.extract(module + kind).mapped());
  }
  const int64_t count = weights.extent("fc.weight", 2, 0);
  if (count == 0) return;
  std::vector<std::string> classes = card.classes(count);
  const std::string problem = card.text("problem_type");
  if (problem == "regression" || (count == 1 && problem != "multi_label_classification")) {
    log::info(
        "{}: its head gives numbers and not classes, which is not implemented, so it is left out",
        weights.file.string());
    for (const char* name : {"fc.weight", "fc.bias"}) weights.tensors.erase(name);
    return;
  }
  if (problem == "multi_label_classification") {
    for (const std::string kind : {".weight", ".bias"}) {
      if (auto node = weights.tensors.extract("fc" + kind))
        weights.tensors["tagger" + kind] = node.mapped();
    }
    keys::task.set(weights.metadata, "multilabel");
    while (std::ssize(classes) < count) classes.push_back(std::to_string(classes.size()));
  }
  if (!classes.empty() && !keys::classes.in(weights.metadata))
    keys::classes.set(weights.metadata, classes);
}

}  // namespace

Weights read_backbone(const fs::path& source, const std::map<std::string, Naming>& families) {
  Weights weights = read_file_of(source);
  std::vector<Found> found;
  for (const auto& [family, naming] : families) {
    for (Candidate& candidate : naming.find(weights.tensors))
      found.push_back({std::move(candidate), family});
  }
  if (found.empty()) {
    // It names the architecture, if there is one.
    const Card card(weights.file, {});
    throw InputError(
        "{} has no backbone{}; it must hold one of {} under the names of timm, "
        "transformers or DINOv2, or a ResNet under those of torchvision or nn.Sequential",
        weights.file.string(),
        weights.tensors.empty() ? ", nor any other tensor"
                                : ", only names such as " + weights.tensors.begin()->first,
        fmt::join(std::views::keys(families), ", "));
  }
  if (found.size() > most_candidates)
    throw InputError("{} holds more than the limit of {} backbones; save one alone",
                     weights.file.string(), most_candidates);
  const Found chosen = choose(found, weights);
  if (found.size() > 1) {
    log::info("{} holds backbones under {}; taking `{}` (FILE#NAME takes another)",
              weights.file.string(), list_names(found), chosen.name());
  } else if (!chosen.prefix.empty()) {
    log::info("{}: taking the backbone under `{}`", weights.file.string(), chosen.name());
  }
  weights.family = chosen.family;
  weights.tensors = unwrap(weights.tensors, chosen, found);
  adopt_dino_head(weights.tensors);
  const Card card =
      weights.is_ours() ? Card() : Card(weights.file, families.at(chosen.family).implemented);
  weights.metadata.merge(card.preprocessing());
  if (chosen.adapt) chosen.adapt(weights, card);
  if (std::ranges::count(hub_files, weights.file.filename()) > 0 ||
      !card.text("num_classes").empty() || !card.text("model_type").empty())
    adopt_classifier(weights, card);
  return weights;
}

}  // namespace swav::weights
