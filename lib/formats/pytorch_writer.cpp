#include <exception>

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include "formats/pytorch_file.h"

namespace swav::formats {

void write_pytorch_file(const fs::path& path, const Tensors& tensors) {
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
  archive.writeEndOfFile();
  if (failure) std::rethrow_exception(failure);
  file.commit();
}

}  // namespace swav::formats
