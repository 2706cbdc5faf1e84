#include "remote/aws_settings.h"

#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"

namespace swav::remote {
namespace {

using Profile = std::map<std::string, std::string>;

IniSections read_ini(const fs::path& file) {
  std::error_code absent;
  if (!fs::exists(file, absent)) return {};
  return parse_ini(decode_text(read_file(file, 16 << 20), file.native()));
}

void refuse_other_credentials(const Profile& profile, const std::string& name) {
  for (const char* key : {"role_arn", "sso_session", "sso_start_url", "credential_process",
                          "web_identity_token_file", "login_session"}) {
    if (!profile.contains(key)) continue;
    throw InputError(
        "the AWS profile {0} gets its credentials by {1}, which is not implemented; first run "
        "`eval \"$(aws configure export-credentials --profile {0} --format env)\"`, or for a "
        "public "
        "bucket set AWS_NO_SIGN_REQUEST=1",
        name, key);
  }
}

}  // namespace

IniSections parse_ini(std::string_view text) {
  IniSections sections;
  std::string section;
  std::string outer;  // the last key, if it had no value
  for (const auto part : std::views::split(text, '\n')) {
    const std::string_view whole(part.begin(), part.end());
    const std::string_view line = trim(whole);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    if (line[0] == '[') {
      sections[section = trim(line.substr(1, line.find(']') - 1))];
      outer.clear();
    } else if (const size_t equals = line.find('='); equals != std::string_view::npos) {
      const std::string key = lowercase(trim(line.substr(0, equals)));
      const std::string_view value = trim(line.substr(equals + 1));
      if (line.data() == whole.data()) outer.clear();
      sections[section][outer + key] = value;
      if (value.empty() && outer.empty()) outer = key + '.';
    }
  }
  return sections;
}

AwsSettings AwsSettings::find(const launch::Environment& environment) {
  const auto file = [&](const char* variable, const char* usual) {
    return read_ini(expand_home(environment(variable).value_or(usual)).native());
  };
  IniSections config = file("AWS_CONFIG_FILE", "~/.aws/config");
  IniSections credentials = file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  const std::string name =
      environment("AWS_PROFILE").value_or(environment("AWS_DEFAULT_PROFILE").value_or("default"));
  if (name != "default" && !credentials.contains(name) && !config.contains("profile " + name))
    throw InputError("AWS_PROFILE is {}, but neither of the AWS files has that profile", name);
  Profile profile = credentials[name];
  profile.merge(config["profile " + name]);
  if (name == "default") profile.merge(config[name]);

  AwsSettings settings;
  const auto take = [&](std::string& value, std::initializer_list<const char*> variables,
                        std::initializer_list<std::string> saved) {
    for (const std::string& text : saved) value = text.empty() ? value : text;
    for (const char* variable : variables) value = environment(variable).value_or(value);
  };
  // The later ones take precedence.
  take(settings.region, {"AWS_DEFAULT_REGION", "AWS_REGION"}, {profile["region"]});
  take(settings.endpoint, {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"},
       {profile["endpoint_url"], config["services " + profile["services"]]["s3.endpoint_url"]});
  take(settings.certificates, {"AWS_CA_BUNDLE"}, {profile["ca_bundle"]});
  settings.addressing_style = profile["s3.addressing_style"];
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (!settings.endpoint.empty() && !settings.endpoint.starts_with("http://") &&
      !settings.endpoint.starts_with("https://"))
    throw InputError("the S3 endpoint must start with https:// or http://; check AWS_ENDPOINT_URL");

  const std::string is_unsigned = lowercase(environment("AWS_NO_SIGN_REQUEST").value_or("0"));
  if (is_unsigned != "0" && is_unsigned != "no" && is_unsigned != "false") return settings;
  if (environment("AWS_ACCESS_KEY_ID")) {
    take(settings.key_id, {"AWS_ACCESS_KEY_ID"}, {});
    take(settings.secret, {"AWS_SECRET_ACCESS_KEY"}, {});
    take(settings.token, {"AWS_SESSION_TOKEN"}, {});
  } else {
    refuse_other_credentials(profile, name);
    settings.key_id = profile["aws_access_key_id"];
    settings.secret = profile["aws_secret_access_key"];
    settings.token = profile["aws_session_token"];
  }
  if (settings.key_id.empty() != settings.secret.empty())
    throw InputError("the AWS credentials need both an access key ID and a secret access key");
  return settings;
}

// A dot in the host's name would not match Amazon's certificate.
std::string AwsSettings::url_of(const std::string& bucket, const std::string& bucket_region) const {
  std::string url = endpoint;
  if (url.empty()) {
    url = fmt::format("https://s3.{}.amazonaws.com{}", bucket_region,
                      bucket_region.starts_with("cn-") ? ".cn" : "");
  }
  const bool suits_a_host =
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  const bool is_in_host =
      addressing_style == "virtual" || (addressing_style != "path" && endpoint.empty());
  return is_in_host && suits_a_host ? url.insert(url.find("://") + 3, bucket + '.')
                                    : url + '/' + bucket;
}

}  // namespace swav::remote
