#pragma once

#include <ctime>

#include "remote/aws_settings.h"
#include "remote/transfer.h"

// AWS Signature Version 4. libcurl has one too, but its versions encode paths and queries in
// different ways, and some of them wrongly.
namespace swav::remote {

// Every byte but letters, digits, `-._~` and those in `kept` becomes %XX.
std::string uri_encode(std::string_view text, std::string_view kept = "");

// Adds the headers for a GET. The URL must be encoded so, with its query sorted.
void sign(Request& request, const AwsSettings& settings, const std::string& region, time_t now);

}  // namespace swav::remote
