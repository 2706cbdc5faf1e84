#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ATen/core/Tensor.h>

namespace swav {

// Everything that a run changes, as named tensors. Components add theirs once, keep the handles and
// change them only in place, so a checkpoint is this collection and nothing else.
class State {
 public:
  enum class Role {
    parameter,  // a weight of the model, learned or not
    statistic,  // a batch norm buffer; exported with the parameters, from rank 0
    internal,   // of the optimiser, the method or the loop
  };

  // Where in the model a parameter or statistic is.
  enum class Part { backbone, head };

  enum class Kind {
    other,
    hidden,   // a hidden layer's matrix or filters
    output,   // it has a row for each class or cluster
    tracked,  // an internal entry that is a running statistic of another network
  };

  // The full tensor has `total` slices along `dim`, and each rank holds its dist::Share of them.
  struct Sharding {
    int64_t dim = 0;
    int64_t total = 0;
  };

  struct Entry {
    std::string name;
    at::Tensor tensor;  // on the CPU or the run's device; dense, but not always row-major
    Role role = Role::internal;
    std::optional<Sharding> sharding;  // none: replicated
    Part part = Part::backbone;
    Kind kind = Kind::other;
    int64_t layers_above = 0;  // in a transformer, for layer-wise learning rate decay

    bool is_running_statistic() const { return role == Role::statistic || kind == Kind::tracked; }

    // The shape in a checkpoint, which is the same for any number of ranks.
    std::vector<int64_t> full_shape() const;
  };

  // Returns the tensor.
  at::Tensor add(Entry entry);

  const std::vector<Entry>& entries() const { return entries_; }
  const Entry* find(std::string_view name) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace swav
