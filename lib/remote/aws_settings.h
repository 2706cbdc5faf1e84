#pragma once

#include <map>
#include <string>
#include <string_view>

#include "launch/placement.h"

namespace swav::remote {

// How to reach S3, by the conventions of the AWS tools: from their variables and their two files.
// Nothing else is asked, so no role is assumed and no metadata service is contacted.
struct AwsSettings {
  std::string key_id;  // Without one, requests are anonymous.
  std::string secret;
  std::string token;
  std::string region = "us-east-1";
  std::string endpoint;          // empty for Amazon's own
  std::string addressing_style;  // path, virtual, or else whichever suits
  std::string certificates;

  // Throws InputError for a profile that is missing, or that gets its credentials in another way.
  static AwsSettings find(const launch::Environment& environment = launch::process_environment);

  // The URL of a bucket in that region, without a slash at its end.
  std::string url_of(const std::string& bucket, const std::string& bucket_region) const;
};

// An AWS config file's values by section and key. An indented key is `outer.inner`.
using IniSections = std::map<std::string, std::map<std::string, std::string>>;
IniSections parse_ini(std::string_view text);

}  // namespace swav::remote
