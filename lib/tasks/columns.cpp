#include "tasks/columns.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "dataset/tables/values.h"

namespace swav::tasks {

ColumnHead::ColumnHead(model::Model& model, std::string task, std::string_view module,
                       std::vector<std::string> names)
    : TaskHead(std::move(task), {.classes = std::move(names)}),
      layer(model.head_scope() / module, model.backbone->features(), std::ssize(outputs.classes),
            nn::Init::normal(0.01), nn::Init::constant(0)) {}

ColumnMethod::ColumnMethod(std::unique_ptr<ColumnHead> head, const Context& context)
    : ranks_(context.world.all()), head_(context.model.attach(std::move(head))) {
  see_whole_images(context.model);
}

at::Tensor ColumnMethod::loss(const model::Features& features, const Step& step) {
  const at::Tensor targets = at::cat(step.batch.annotations, 1).view(at::kFloat);
  const at::Tensor is_unknown = targets.isnan();
  return global_mean(head_.summed_loss(features.pooled, targets, is_unknown),
                     is_unknown.logical_not().sum(), ranks_);
}

ScoredColumns score_columns(const eval::Extractor& extractor, const dataset::ImageSet& images) {
  const dataset::Values& values = dataset::Values::of(images);
  const int64_t columns = std::ssize(values.names);
  const at::Tensor all =
      at::zeros({images.size(), 1 + columns}, at::kFloat);  // The first says that it was read.
  nn::Pass pass(nn::Mode::evaluate, extractor.hardware.type);
  extractor.with_fixed_precision().for_each_batch(images, [&](const eval::FeatureBatch& batch) {
    if (batch.images.empty()) return;
    const at::Tensor rows = device::upload(batch.images, at::kCPU);
    all.select(1, 0).index_fill_(0, rows, 1);
    all.slice(1, 1).index_copy_(0, rows,
                                extractor.model.head->scores(batch.features, pass).tensor().cpu());
  });
  extractor.world.host().sum(all);
  std::vector<float> truth;
  for (int64_t image = 0; image < images.size(); ++image)
    std::ranges::copy(values.row(images.entry(image)), std::back_inserter(truth));
  const at::Tensor read = all.select(1, 0).nonzero().flatten();
  return {all.slice(1, 1).index_select(0, read).to(at::kDouble),
          at::tensor(truth).view({-1, columns}).index_select(0, read).to(at::kDouble)};
}

}  // namespace swav::tasks
