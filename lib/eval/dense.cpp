#include "eval/dense.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <map>
#include <span>

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>

#include "base/counter.h"
#include "dataset/reader.h"
#include "image/crops/renderer.h"
#include "image/drawing.h"
#include "ops/convolution.h"

namespace swav::eval {
namespace {

// Of the images that wait at each stage. One image may always be larger.
constexpr int64_t most_waiting_bytes = 512 << 20;

struct Loaded {
  DenseImage image;
  std::vector<at::Tensor> views;  // on the CPU: [1, 1, height, width, channels] for each window
  std::exception_ptr broken;

  int64_t bytes() const {
    size_t total = image.source.image.pixels.size() + 4 * image.source.image.levels.size();
    for (const at::Tensor& view : views) total += view.nbytes();
    return static_cast<int64_t>(total);
  }
};

// One rank's images go through three stages: decoding, the model, and interpreting. The first and
// the last overlap the model's work on other images. The batches depend on the images alone.
class Pipeline {
 public:
  Pipeline(const Extractor& extractor, const DenseReader& head, const dataset::ImageSet& images,
           const Interpret& interpret)
      : extractor_(extractor),
        head_(head),
        images_(images),
        interpret_(interpret),
        is_on_cpu_(extractor.hardware.device.is_cpu()),
        workers_(extractor.hardware.workers),
        // A CPU gains nothing from batches of whole images.
        batch_pixels_(is_on_cpu_ ? 1
                                 : extractor.batch_size * extractor.model.spec.view.size *
                                       extractor.model.spec.view.size),
        next_(extractor.world.rank()) {}

  // What is left to do with this rank's next image. Throws BrokenImage.
  std::function<void()> next() {
    if (computed_.empty() && interpreting_.empty()) compute_batch();
    interpret_ahead();
    if (computed_.empty() && !is_on_cpu_) compute_batch();
    auto oldest = std::move(interpreting_.front());
    interpreting_.pop_front();
    return oldest.get();
  }

 private:
  // It starts at one, so that the first large scene is seen before many are in memory.
  size_t threads() const {
    if (largest_bytes_ == 0) return 1;
    return std::clamp<int64_t>(most_waiting_bytes / largest_bytes_, 1, std::max(workers_, 1));
  }

  Loaded load(int64_t index) const try {
    Loaded loaded{{index, dataset::ImageReader(images_)(index, head_.detail())}};
    const image::Image& picture = loaded.image.source.image;
    for (const image::Geometry& window : head_.windows(picture))
      loaded.views.push_back(render_window(picture, window, extractor_.model.spec.reading));
    loaded.image.outputs.resize(loaded.views.size());
    return loaded;
  } catch (const image::BrokenImage&) {
    return {.broken = std::current_exception()};
  }

  void load_ahead() {
    for (; next_ < images_.size() && loading_.size() < threads();
         next_ += extractor_.world.size()) {
      loading_.push_back(std::async(workers_ > 0 ? std::launch::async : std::launch::deferred,
                                    &Pipeline::load, this, next_));
    }
  }

  std::vector<Loaded> take_batch() {
    std::vector<Loaded> batch;
    int64_t pixels = 0;
    int64_t bytes = 0;
    load_ahead();
    while (!loading_.empty() && pixels < batch_pixels_ && bytes < most_waiting_bytes) {
      const Loaded& loaded = batch.emplace_back(loading_.front().get());
      loading_.pop_front();
      for (const at::Tensor& view : loaded.views) pixels += view.size(2) * view.size(3);
      bytes += loaded.bytes();
      largest_bytes_ = std::max(largest_bytes_, loaded.bytes());
      load_ahead();
    }
    return batch;
  }

  struct Window {
    at::Tensor view;
    at::Tensor* output;
  };

  void compute(std::span<const Window> windows) {
    std::vector<at::Tensor> views;
    for (const Window& window : windows)
      views.push_back(window.view.to(extractor_.hardware.device));
    const at::Tensor outputs = head_.outputs_for(
        extractor_.model.encode(std::array{at::cat(views)}, pass_, model::Want::maps), pass_);
    for (int64_t row = 0; const Window& window : windows)
      *window.output = outputs.narrow(0, row++, 1);
  }

  void compute_batch() {
    std::vector<Loaded> batch = take_batch();
    std::map<std::pair<int64_t, int64_t>, std::vector<Window>> by_size;
    for (Loaded& loaded : batch) {
      for (size_t i = 0; const at::Tensor& view : std::exchange(loaded.views, {}))
        by_size[{view.size(2), view.size(3)}].push_back({view, &loaded.image.outputs[i++]});
    }
    for (const auto& [size, windows] : by_size) {
      const size_t most = (batch_pixels_ - 1) / (size.first * size.second) + 1;
      for (size_t first = 0; first < windows.size(); first += most)
        compute(std::span(windows).subspan(first, std::min(most, windows.size() - first)));
    }
    std::ranges::move(batch, std::back_inserter(computed_));
  }

  // Beside a CPU's compute threads, further ones that call LibTorch would only crowd them.
  void interpret_ahead() {
    const auto policy = is_on_cpu_ || workers_ == 0 ? std::launch::deferred : std::launch::async;
    for (; !computed_.empty() && interpreting_.size() < threads(); computed_.pop_front()) {
      interpreting_.push_back(std::async(policy, [this, loaded = std::move(computed_.front())] {
        if (loaded.broken) std::rethrow_exception(loaded.broken);
        return interpret_(loaded.image);
      }));
    }
  }

  const Extractor& extractor_;
  const DenseReader& head_;
  const dataset::ImageSet& images_;
  const Interpret& interpret_;
  bool is_on_cpu_;
  int workers_;
  int64_t batch_pixels_;
  int64_t next_;               // image to decode
  int64_t largest_bytes_ = 0;  // of those so far
  nn::Pass pass_{nn::Mode::evaluate, extractor_.hardware.type};
  // Last, since a future waits for its thread as it is destroyed.
  std::deque<std::future<Loaded>> loading_;
  std::deque<Loaded> computed_;
  std::deque<std::future<std::function<void()>>> interpreting_;
};

}  // namespace

std::string DenseHead::own_view() const {
  const std::optional<image::DenseView> view = dense_view();
  if (!view) return {};
  if (view->width > 0) return fmt::format("at {} x {} pixels", view->width, view->height);
  if (view->area > 0)
    return fmt::format("in its own shape, with the area of {0:.0f} x {0:.0f} pixels",
                       std::sqrt(view->area));
  return fmt::format("at {:.0f}% of its size", 100 * view->zoom);
}

std::string OutputPaths::name(std::string_view kind, std::string_view extension) const {
  return fmt::format("{}/{}{}", kind, stem.string(), extension);
}

void OutputPaths::write(std::string_view kind, std::string_view extension,
                        std::string_view bytes) const {
  if (folder.empty()) return;
  const fs::path file = folder / name(kind, extension);
  make_folder(file.parent_path());
  write_atomically(file, bytes);
}

std::string OutputPaths::show(const image::Image& overlay, std::string_view kind) const {
  constexpr int longest = 8192;
  constexpr int longest_on_a_page = 272;
  if (!folder.empty()) write(kind, ".jpg", image::encode(image::shrunk(overlay, longest), ".jpg"));
  return image::encode(image::shrunk(overlay, longest_on_a_page), ".jpg");
}

std::string OutputPaths::show_heat(const at::Tensor& map, image::Image picture) const {
  const at::Tensor levels = heat_levels(map, picture.height, picture.width);
  const std::span heat(levels.const_data_ptr<uint8_t>(), levels.numel());
  if (!folder.empty())
    write("heatmaps", ".png",
          image::encode_mask(heat, picture.width, picture.height, image::heat_colour));
  image::draw_heat(picture, heat);
  return show(picture);
}

at::Tensor render_window(const image::Image& picture, const image::Geometry& window,
                         const image::Reading& reading) {
  at::Tensor view = at::empty({1, 1, window.y.count, window.x.count, picture.channels()},
                              picture.levels.empty() ? at::kByte : at::kFloat);
  image::Renderer().render(picture, {window}, reading, static_cast<uint8_t*>(view.data_ptr()));
  return view;
}

at::Tensor heat_levels(const at::Tensor& map, int height, int width) {
  const at::Tensor levels =
      ops::resize(map.mul(image::heat_threshold).contiguous(), height, width, false)[0][0];
  // Rounding must not lift what lies on the threshold over it.
  return levels.sub_(1e-4).ceil_().clamp_(0, UINT8_MAX).to(at::kByte).cpu();
}

void for_each_dense(const Extractor& extractor, const DenseReader& head,
                    const dataset::ImageSet& images, const Interpret& interpret,
                    const std::function<void()>& after_round, const std::string& activity) {
  const c10::NoGradGuard no_gradients;
  const dist::World& world = extractor.world;
  std::optional<Counter> counter;
  if (extractor.shows_progress) counter.emplace(activity, images.size());
  Pipeline pipeline(extractor, head, images, interpret);
  for (int64_t first = 0; first < images.size(); first += world.size()) {
    world.throw_if_stopped();
    const int64_t image = first + world.rank();
    world.sharing_outages([&] {
      try {
        if (image < images.size()) pipeline.next()();
      } catch (const image::BrokenImage& error) {
        extractor.leave_out(std::array{dataset::Broken{image, error.what()}}, images);
      }
    });
    if (after_round) after_round();
    if (counter) counter->show(std::min(first + world.size(), images.size()));
  }
}

}  // namespace swav::eval
