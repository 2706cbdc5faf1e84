#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

// Wherever data is named, a path may be a URL: s3://, https:// or http://.
namespace swav {

// With one slash after the scheme too, which is what path operations may leave of two.
bool is_url(std::string_view text);

// fs::absolute(), except that a URL is absolute already.
fs::path absolute_path(const fs::path& path);

// `name` in that folder, unless it is absolute or a URL.
fs::path path_in(const fs::path& folder, const std::string& name);

// A URL's query and its user's name and password may be secrets, so they never become part of a
// path. This returns `text` without them if it is a web URL, and keeps them in memory alone. Throws
// InputError if two URLs could not be told apart without them.
std::string hide_secrets(std::string text);

// Puts them back, into that URL, or one that is below it or matches its pattern.
std::string with_secrets(const std::string& url);

// Removes them from every URL in a message or a file's text.
std::string without_secrets(std::string_view text);

}  // namespace swav
