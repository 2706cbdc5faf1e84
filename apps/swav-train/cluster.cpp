#include "embed/cluster.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "embed/embed.h"
#include "outputs/gallery.h"
#include "outputs/outputs.h"
#include "outputs/table.h"

namespace swav::app {
namespace {

struct ClusterArguments {
  SourceArguments source;
  fs::path images;
  fs::path folder;
  int clusters = 0;
  int seed = 0;
  bool links = false;
};

void write_groups(const ClusterArguments& arguments, const dataset::ImageSet& images,
                  eval::FeatureBatch& all, c10::Device device, commands::Outputs& outputs) {
  all.features = commands::directions(all.features).to(device);
  const commands::Assignment assignment =
      commands::cluster(all.features, arguments.clusters, arguments.seed);
  commands::Table table(arguments.folder / "clusters.csv", images, commands::Assignment::columns());
  assignment.write(table, all.images);
  table.commit();

  const std::vector<commands::Group> groups = commands::list_groups(assignment, all.images);
  if (std::ssize(groups) < arguments.clusters)
    log::warn("the images are too alike to fill more than {} of the groups", groups.size());
  write_atomically(arguments.folder / "gallery.html", html::gallery_page(groups, images));
  if (arguments.links) commands::write_links(groups, images, arguments.folder, outputs);
  log::info("put {} into {}; see gallery.html and clusters.csv in {}",
            count_of(std::ssize(all.images), "image"), count_of(std::ssize(groups), "group"),
            arguments.folder.string());
}

void run_cluster(const ClusterArguments& arguments, const eval::Extractor& extractor) {
  const dataset::ImageSet images = commands::open_images(arguments.images, extractor);
  if (arguments.clusters > images.size()) {
    throw InputError("cannot make {} groups of {}; lower -k", arguments.clusters,
                     count_of(images.size(), "image"));
  }
  if (arguments.links) commands::check_linkable(images, arguments.folder);
  std::optional<commands::Outputs> outputs;
  extractor.world.on_lead([&] {
    std::vector<std::string> names;
    if (arguments.links) names = commands::existing_links(arguments.folder);
    names.insert(names.end(), {"clusters.csv", "gallery.html"});
    outputs.emplace(arguments.folder, std::vector{images.source()}).claim(names);
  });
  eval::FeatureBatch all = extractor.collect_on_lead(images);
  extractor.world.on_lead(
      [&] { write_groups(arguments, images, all, extractor.hardware.device, *outputs); });
}

}  // namespace

void add_cluster(CLI::App& app) {
  const auto arguments = std::make_shared<ClusterArguments>();
  CLI::App* command =
      app.add_subcommand("cluster", "Group images by k-means on any backbone's features");
  arguments->source.add_to(*command);
  command->add_option("IMAGES", arguments->images, images_help)->required();
  command->add_option("-k,--clusters", arguments->clusters, "How many groups")
      ->check(CLI::Range(1, 1 << 20))
      ->required();
  command->add_option("-o,--output", arguments->folder, "Gets clusters.csv and gallery.html")
      ->type_name("DIR")
      ->required();
  command->add_flag("--links", arguments->links, "Also make groups/N/, with a link to each image");
  command->add_option("--seed", arguments->seed, "Of k-means' starts")->capture_default_str();
  command->callback([arguments] {
    arguments->source.run(
        [&](const eval::Extractor& extractor) { run_cluster(*arguments, extractor); });
  });
}

}  // namespace swav::app
