#include "tasks/classification/word_vectors.h"

#include <ATen/ops/eye.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include "dataset/tables/words.h"
#include "ops/gather.h"

namespace swav::tasks {
namespace {

at::Tensor centred_gram(const at::Tensor& rows) {
  const int64_t n = rows.size(0);
  const at::Tensor centred = rows.sub(rows.mean(0));
  const at::Tensor off_diagonal = at::eye(n, rows.options()).neg().add(1);
  const at::Tensor gram = centred.mm(centred.t()).mul(off_diagonal);
  const at::Tensor sums = gram.sum(1, /*keepdim=*/true);
  return gram.sub(sums.add(sums.t()).div(n - 2))
      .add(sums.sum().div((n - 1) * (n - 2)))
      .mul(off_diagonal);
}

}  // namespace

void WordVectorOptions::read(config::Section section) {
  section.read("word_vectors", file,
               "A text file of words and vectors, as GloVe's; features are drawn towards those of "
               "the classes' names");
  section.read("word_margins", margins,
               "The alignment with them that the last three stages must reach",
               config::probability);
}

at::Tensor alignment(const at::Tensor& some, const at::Tensor& others) {
  return nn::unit_length(centred_gram(some).flatten())
      .mul(nn::unit_length(centred_gram(others).flatten()))
      .sum();
}

WordVectorLoss::WordVectorLoss(const WordVectorOptions& options, const Context& context)
    : margins_(options.margins), ranks_(context.world.all()) {
  if (context.batch_size < 4)
    context.config.refuse("train.batch_size", "must be at least 4 for method.word_vectors");
  std::vector<at::Tensor> rows;
  for (const std::vector<float>& row : context.config.blaming("method.word_vectors", [&] {
         return dataset::read_word_vectors(*options.file, context.images.classes());
       }))
    rows.push_back(at::tensor(row));
  vectors_ = at::stack(rows).to(context.device);
}

at::Tensor WordVectorLoss::loss(const std::vector<at::Tensor>& maps,
                                std::span<const int64_t> labels) const {
  const at::Tensor all = ranks_.gather(device::upload(labels, vectors_.device())).flatten();
  const at::Tensor words =
      vectors_.index_select(0, all.repeat_interleave(maps.back().size(0) / std::ssize(labels), 0));
  at::Tensor total = vectors_.new_zeros({});
  for (size_t i = 0; i < margins_.size(); ++i) {
    const at::Tensor rows = nn::global_average(maps.at(i + 1)).tensor();
    const at::Tensor everyones = ops::gather_with_gradient(rows, ranks_).flatten(0, 1);
    total = total.add(alignment(everyones, words).neg().add(margins_.at(i)).clamp_min(0).square());
  }
  return total.mul(all.ne(all[0]).any());  // One class has no geometry.
}

}  // namespace swav::tasks
