#include "tests/placement/host_views.h"

#include <c10/core/CPUAllocator.h>

#include "tests/placement/runtime.h"

namespace swav::test {
namespace {

void copy_geometry(const at::Tensor& from, const at::Tensor& to) {
  to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                  from.storage_offset());
}

at::Tensor view_like(const at::Tensor& model, at::Storage storage, at::DispatchKey key) {
  at::Tensor view = at::detail::make_tensor<at::TensorImpl>(std::move(storage),
                                                            at::DispatchKeySet(key), model.dtype());
  copy_geometry(model, view);
  return view;
}

at::Storage resizable(size_t bytes, at::DataPtr memory, at::Allocator* allocator) {
  return {at::Storage::use_byte_size_t(), bytes, std::move(memory), allocator, /*resizable=*/true};
}

}  // namespace

at::Tensor HostViews::to_host(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_privateuseone()) return tensor;
  for (const auto& [device, host] : tensors_) {
    if (device.is_same(tensor)) return host;
  }
  tensors_.push_back({tensor, view_like(tensor, to_host(tensor.storage()), at::DispatchKey::CPU)});
  return tensors_.back().host;
}

void HostViews::write_back() {
  for (const auto& [device, host] : storages_) {
    if (host.data() == host_address(device.data())) continue;
    device.set_data_ptr_noswap(as_device_memory(host));
    device.set_nbytes(host.nbytes());
  }
  for (const auto& [device, host] : tensors_) {
    if (const at::Storage storage = to_device(host.storage());
        !storage.is_alias_of(device.storage()))
      device.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
    if (host.sizes() != device.sizes() || host.strides() != device.strides() ||
        host.storage_offset() != device.storage_offset())
      copy_geometry(host, device);
  }
}

at::Tensor HostViews::to_device(const at::Tensor& result) {
  if (!result.defined()) return result;
  for (const auto& [device, host] : tensors_) {
    if (host.is_same(result)) return device;
  }
  return view_like(result, to_device(result.storage()), at::DispatchKey::PrivateUse1);
}

at::Storage HostViews::to_host(const at::Storage& storage) {
  for (const auto& [device, host] : storages_) {
    if (device.is_alias_of(storage)) return host;
  }
  at::DataPtr borrowed(host_address(storage.data()), at::kCPU);
  storages_.push_back(
      {storage, resizable(storage.nbytes(), std::move(borrowed), c10::GetCPUAllocator())});
  return storages_.back().host;
}

at::Storage HostViews::to_device(const at::Storage& storage) {
  for (const auto& [device, host] : storages_) {
    if (host.is_alias_of(storage)) return device;
  }
  storages_.push_back(
      {resizable(storage.nbytes(), as_device_memory(storage), c10::GetAllocator(at::kPrivateUse1)),
       storage});
  return storages_.back().device;
}

}  // namespace swav::test
