#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "storage/manifest.h"

namespace swav::commands {

// A folder that a command writes to. The command claims its files before it does the work, and may
// then replace them. As this ends, they enter the folder's manifest.
class Outputs {
 public:
  // `inputs` are files that the command reads, which it may never replace.
  Outputs(fs::path folder, const std::vector<fs::path>& inputs);
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs();

  // Throws InputError unless each of them is new, or is as the program wrote it. One that only
  // looks like its work, as in a folder without a manifest, is kept in the backup_folder. `header`
  // is that of a table among them whose columns come from the model.
  void claim(const std::vector<std::string>& names, std::string_view header = {});

 private:
  struct Claim {
    uint64_t stamp;  // before the command
    fs::path backup;
  };

  // Whether it needs a backup. Throws if it may not be replaced.
  bool check(const std::string& name, const Manifest& manifest, std::string_view header) const;
  fs::path back_up(const std::string& name) const;
  void record(Manifest& manifest);

  fs::path folder_;
  std::set<fs::path> inputs_;
  std::map<std::string, Claim> claims_;
  int exceptions_ = std::uncaught_exceptions();
};

// For a command whose output is one file.
class OutputFile : public Outputs {
 public:
  OutputFile(const fs::path& file, const std::vector<fs::path>& inputs);
};

// Whether a file that is in no manifest is of a kind that the program writes, unedited as far
// as its start shows.
bool looks_like_output(const fs::path& folder, const fs::path& name, std::string_view header);

}  // namespace swav::commands
