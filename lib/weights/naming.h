#pragma once

#include <functional>

#include "weights/card.h"
#include "weights/weights.h"

// How other libraries name the tensors of a family of backbones.
namespace swav::weights {

// A backbone within a file.
struct Candidate {
  std::string prefix;  // of its tensors' names, with its last dot
  // Its family's own name for what follows the prefix; empty if that is not the backbone's.
  std::function<std::string(const std::string&)> rename = std::identity();
  // Does what renaming cannot, and adds to the metadata what the names and the file's Card tell.
  // Throws InputError if those show that the tensors mean something else.
  void (*adapt)(Weights& weights, const Card& card) = nullptr;
};

// Whose names an export has. A ResNet's are the same in timm and torchvision.
enum class Library { timm, transformers, dinov2 };

struct Naming {
  Implemented implemented;

  // The family's backbones among any tensors, under any of the names that they are saved with.
  std::vector<Candidate> (*find)(const formats::Tensors& tensors);

  // A whole backbone's tensors as that library loads them, given its keys. Null if they have only
  // timm's names. Throws InputError if the library has no such network.
  formats::Tensors (*name_for)(Library library, formats::Tensors tensors,
                               const formats::Metadata& metadata) = nullptr;
};

// Reads a source as read_file_of() does, and finds the backbone in it, of one of the `families`,
// which are given by name. `FILE#NAME` chooses one of several. Throws InputError.
Weights read_backbone(const fs::path& source, const std::map<std::string, Naming>& families);

// What timm builds a backbone from.
struct TimmModel {
  std::string architecture;
  std::map<std::string, std::string> arguments;  // as JSON
  std::string first_conv;
  std::string classifier;
  formats::Tensors tensors;
  formats::Metadata metadata;
  std::string remark;  // on how it differs from ours
};

Naming resnet_naming();
Naming vit_naming();

// timm's stem has 64 channels, so a narrower one is padded with zeros. Reading undoes it.
constexpr int64_t timm_stem_channels = 64;
void widen_stem(TimmModel& model);

}  // namespace swav::weights
