#include "config/recipes.h"

#include <algorithm>

namespace swav::config {
namespace {

// A build links them into the program's folder, and an installation has them under its prefix.
fs::path recipe_folder() {
  std::error_code absent;
  const fs::path beside = fs::read_symlink("/proc/self/exe", absent).parent_path();
  if (fs::is_directory(beside / "recipes", absent)) return beside / "recipes";
  return beside.parent_path() / "share/swav-train/configs";
}

}  // namespace

std::vector<std::string> recipe_names() {
  const fs::path folder = recipe_folder();
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::path& file : fs::recursive_directory_iterator(folder, absent)) {
    if (file.extension() == ".yaml" && file.stem() != "base")
      names.push_back(file.lexically_relative(folder).replace_extension());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<fs::path> find_config(const std::string& name, const fs::path& folder) {
  std::error_code absent;
  fs::path own = folder / name;
  if (fs::exists(own, absent) && !fs::is_directory(own, absent)) return own;
  if (!std::ranges::binary_search(recipe_names(), name)) return std::nullopt;
  return recipe_folder() / (name + ".yaml");
}

}  // namespace swav::config
