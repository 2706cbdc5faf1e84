#include "formats/pytorch_file.h"

#include <algorithm>
#include <exception>
#include <set>

#include <ATen/ops/empty.h>
#include <caffe2/serialize/inline_container.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/jit/serialization/pickler.h>

#include "formats/pickle.h"
#include "formats/zip.h"

namespace swav::formats {
namespace {

using Value = Pickle::Value;
using Kind = Value::Kind;
using Extents = std::map<std::string_view, Extent>;  // of the storages, by key

constexpr std::string_view zip_magic = "PK\3\4";
// A pickled 10-byte integer, which a frame precedes from protocol 4 on.
constexpr std::string_view legacy_magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view metadata_member = "swav-train.json";
constexpr size_t max_name_bytes = 1024;
constexpr int max_nesting = 8;

std::string read_up_to(const UntrustedFile& file, uint64_t count) {
  return file.read(0, std::min(file.size(), count));
}

const Value& expect(const Value& value, Kind kind) {
  if (value.kind != kind) throw InputError("a tensor is not described as torch.save describes one");
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): its Pickle owns it
}

const Value& item(const Value& parent, size_t index, Kind kind) {
  static const Value missing;
  return expect(index < parent.items.size() ? *parent.items[index] : missing, kind);
}

std::vector<int64_t> integers(const Value& sequence) {
  std::vector<int64_t> numbers;
  numbers.reserve(sequence.items.size());
  for (const Value* number : sequence.items)
    numbers.push_back(expect(*number, Kind::integer).integer);
  return numbers;
}

// A persistent id is ("storage", type, key, device, elements), and in legacy files a view or None.
struct StorageId {
  std::string_view key;
  at::ScalarType type;

  static StorageId of(const Value& reference) {
    const Value& id = item(reference, 0, Kind::sequence);
    const std::string_view name = item(id, 1, Kind::global).text;
    const auto* element = std::ranges::find(element_types, name, &ElementType::storage);
    if (element == element_types.end()) throw InputError("it holds an unsupported {:.40}", name);
    const std::string_view key = item(id, 2, Kind::text).text;
    if (key.size() > max_name_bytes) throw InputError("a storage has an overlong key");
    if (id.items.size() > 5) expect(*id.items[5], Kind::other);
    return {key, element->type};
  }
};

// Does what torch._utils would, for the few calls that make tensors. Each storage is read once.
class TensorBuilder {
 public:
  TensorBuilder(const UntrustedFile& file, Extents extents)
      : file_(file), extents_(std::move(extents)) {}

  // Undefined if `value` is not a tensor.
  at::Tensor build(const Value& value, std::string_view name) {
    const bool is_parameter =
        calls(value, "_rebuild_parameter") || calls(value, "_rebuild_parameter_with_state");
    const Value& call = is_parameter ? item(item(value, 1, Kind::sequence), 0, Kind::call) : value;
    if (!calls(call, "_rebuild_tensor_v2") && !calls(call, "_rebuild_tensor")) return {};

    const Value& arguments = item(call, 1, Kind::sequence);
    const at::Tensor flat = storage(StorageId::of(item(arguments, 0, Kind::reference)));
    const int64_t offset = item(arguments, 1, Kind::integer).integer;
    const std::vector<int64_t> shape = integers(item(arguments, 2, Kind::sequence));
    const std::vector<int64_t> strides = integers(item(arguments, 3, Kind::sequence));
    const uint64_t bytes = size_in_bytes(flat.scalar_type(), shape, name);
    if (bytes == 0) return at::empty(shape, flat.scalar_type());
    if (bytes > flat.nbytes() || !fits(shape, strides, offset, flat.numel()))
      throw InputError("{} reaches outside its storage", name);
    return flat.as_strided(shape, strides, offset);
  }

 private:
  static bool calls(const Value& value, std::string_view function) {
    return value.kind == Kind::call && value.items[0]->is_global("torch._utils", function);
  }

  static bool fits(at::IntArrayRef shape, at::IntArrayRef strides, int64_t offset,
                   int64_t elements) {
    if (strides.size() != shape.size() || offset < 0 || offset >= elements) return false;
    int64_t room = elements - 1 - offset;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      const int64_t steps = shape[dim] - 1;
      if (strides[dim] < 0 || strides[dim] > (steps > 0 ? room / steps : elements)) return false;
      room -= steps * strides[dim];
    }
    return true;
  }

  at::Tensor storage(StorageId id) {
    at::Tensor& flat = storages_[{id.key, id.type}];
    if (flat.defined()) return flat;
    const auto found = extents_.find(id.key);
    if (found == extents_.end()) throw InputError("its storage {} is missing", id.key);
    const Extent extent = found->second;
    bytes_read_ += extent.bytes;
    if (bytes_read_ > file_.size()) throw InputError("its storages overlap");
    flat = at::empty(static_cast<int64_t>(extent.bytes / at::elementSize(id.type)), id.type);
    file_.read(extent.offset, memory_of(flat));
    return flat;
  }

  const UntrustedFile& file_;
  Extents extents_;
  std::map<std::pair<std::string_view, at::ScalarType>, at::Tensor> storages_;
  uint64_t bytes_read_ = 0;
};

// The tensors of nested dicts and lists, each named by its path: `state_dict.conv1.weight`.
class Flattener {
 public:
  explicit Flattener(TensorBuilder builder) : builder_(std::move(builder)) {}

  Tensors flatten(const Value& root) && {
    if (root.kind == Kind::dict || root.kind == Kind::sequence) visit(root, "", 0);
    if (root.kind != Kind::dict && tensors_.empty())
      throw InputError(
          "it holds no dict of tensors, as torch.save(model.state_dict(), ...) writes");
    return std::move(tensors_);
  }

 private:
  // Containers may be shared, or hold themselves, so each is entered once.
  void visit(const Value& container, const std::string& prefix, int depth) {
    if (depth > max_nesting || !entered_.insert(&container).second) return;
    const bool is_dict = container.kind == Kind::dict;
    const auto& items = container.items;
    for (size_t i = is_dict; i < items.size(); i += 1 + is_dict) {
      const Value& value = *items[i];
      const bool nests = value.kind == Kind::dict || value.kind == Kind::sequence;
      // An optimiser's moments are numbered under `state`, and a numbered tensor is no weight.
      const bool is_named = is_dict && items[i - 1]->kind == Kind::text;
      const bool is_numbered =
          !is_dict || (items[i - 1]->kind == Kind::integer && !('.' + prefix).ends_with(".state."));
      if (!is_named && !(is_numbered && nests)) continue;
      const std::string index = is_dict ? std::to_string(items[i - 1]->integer) : std::to_string(i);
      const std::string_view key = is_named ? items[i - 1]->text : index;
      if (prefix.size() + key.size() > max_name_bytes) continue;
      const std::string name = prefix + std::string(key);
      if (nests) {
        visit(value, name + '.', depth + 1);
      } else if (const at::Tensor tensor = builder_.build(value, name); tensor.defined()) {
        tensors_[name] = tensor;
      }
      if (tensors_.size() > max_tensors)
        throw InputError("it has more than the limit of {} tensors", max_tensors);
    }
  }

  TensorBuilder builder_;
  std::set<const Value*> entered_;
  Tensors tensors_;
};

// ARCHIVE/data.pkl is the object, and ARCHIVE/data/KEY a storage.
Tensors read_zip(const UntrustedFile& file) {
  const std::map<std::string, Extent> members = list_zip(file);
  std::string pickled;
  Extents storages;
  for (const auto& [path, extent] : members) {
    const std::string_view name = std::string_view(path).substr(path.find('/') + 1);
    if (name.starts_with("data/")) storages[name.substr(5)] = extent;
    if (name == "data.pkl" && pickled.empty())
      pickled = file.read(extent.offset, std::min(extent.bytes, max_header_bytes));
    if (name == "byteorder" && file.read(extent.offset, 3) == "big")
      throw InputError("it was saved on a big-endian machine");
  }
  if (pickled.empty()) throw InputError("it is a zip archive, but not one from torch.save");
  std::string_view rest = pickled;
  return Flattener({file, std::move(storages)}).flatten(Pickle(rest).root());
}

// Five pickles, and then each storage after its count of elements.
Tensors read_legacy(const UntrustedFile& file) {
  const std::string pickled = read_up_to(file, max_header_bytes);
  std::string_view rest = pickled;
  const Pickle magic(rest);
  const Pickle version(rest);
  const Pickle system(rest);
  const Pickle object(rest);
  const Pickle keys(rest);

  std::map<std::string_view, at::ScalarType> types;
  for (const Value& value : object.values()) {
    // The other kind of reference carries the source code of a pickled module.
    if (value.kind != Kind::reference ||
        item(item(value, 0, Kind::sequence), 0, Kind::text).text != "storage")
      continue;
    const StorageId id = StorageId::of(value);
    types[id.key] = id.type;
  }
  Extents storages;
  uint64_t offset = pickled.size() - rest.size();
  for (const Value* key : keys.root().items) {
    const auto type = types.find(key->text);
    if (type == types.end()) throw InputError("it lists a storage that nothing uses");
    const auto elements = static_cast<int64_t>(little_endian(file.read(offset, 8)));
    const Extent extent{offset + 8, size_in_bytes(type->second, elements, "a storage")};
    file.require(extent.offset, extent.bytes);
    storages[key->text] = extent;
    offset = extent.offset + extent.bytes;
  }
  return Flattener({file, std::move(storages)}).flatten(object.root());
}

}  // namespace

bool is_pytorch_file(const UntrustedFile& file) {
  const std::string start = file.explain([&] { return read_up_to(file, 32); });
  return start.starts_with(zip_magic) || start.find(legacy_magic) != std::string::npos;
}

Tensors read_pytorch_file(const UntrustedFile& file) {
  return file.explain([&] {
    return read_up_to(file, zip_magic.size()) == zip_magic ? read_zip(file) : read_legacy(file);
  });
}

Metadata read_pytorch_metadata(const UntrustedFile& file) {
  return file.explain([&]() -> Metadata {
    if (read_up_to(file, zip_magic.size()) != zip_magic) return {};
    for (const auto& [path, extent] : list_zip(file)) {
      if (std::string_view(path).substr(path.find('/') + 1) != metadata_member) continue;
      const auto is_flat = [](int depth, auto, auto&) { return depth < 2; };
      const auto all = nlohmann::json::parse(
          file.read(extent.offset, std::min(extent.bytes, max_header_bytes)), is_flat, false);
      if (!all.is_object() || !std::ranges::all_of(all, &nlohmann::json::is_string))
        throw InputError("its {} is damaged", metadata_member);
      return all.get<Metadata>();
    }
    return {};
  });
}

void write_pytorch_file(const fs::path& path, const Tensors& tensors, const Metadata& metadata) {
  // A view would be saved with its whole storage.
  c10::Dict<std::string, at::Tensor> dict;
  for (const auto& [name, tensor] : tensors) dict.insert(name, compact_copy(tensor));

  // torch::pickle_save tags the dict with a function that weights_only=True refuses.
  std::string pickled;
  torch::jit::Pickler pickler(
      [&](const char* bytes, size_t count) { pickled.append(bytes, count); }, nullptr, nullptr,
      nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(dict);
  pickler.stop();

  // The archive writes through C code, and from its destructor, so no exception may pass it.
  AtomicFile file(path);
  std::exception_ptr failure;
  caffe2::serialize::PyTorchStreamWriter archive([&](const void* bytes, size_t count) {
    try {
      if (!failure) file.write({static_cast<const char*>(bytes), count});
    } catch (const Error&) {
      failure = std::current_exception();
    }
    return count;
  });
  archive.writeRecord("data.pkl", pickled.data(), pickled.size());
  for (size_t key = 0; const at::Tensor& tensor : pickler.tensorData())
    archive.writeRecord(fmt::format("data/{}", key++), tensor.data_ptr(), tensor.nbytes());
  if (!metadata.empty()) {
    const std::string text = nlohmann::json(metadata).dump();
    archive.writeRecord(std::string(metadata_member), text.data(), text.size());
  }
  archive.writeEndOfFile();
  if (failure) std::rethrow_exception(failure);
  file.commit();
}

}  // namespace swav::formats
