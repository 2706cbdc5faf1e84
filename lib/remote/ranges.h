#pragma once

#include "remote/listing.h"
#include "remote/transfer.h"

// Requests for a part of an object, which throw as fetch() does.
namespace swav::remote {

// Which object there is, if any. A signed URL allows no HEAD, and its errors would have no body.
Response fetch_first_byte(const std::string& url);

// Nothing if the response refuses it.
std::optional<Object> object_in(const Response& response);

// Exactly those bytes of that version. Throws Outage if it has changed, gone or been forbidden.
std::string fetch_range(const std::string& url, const Object& object, uint64_t offset,
                        uint64_t count);

}  // namespace swav::remote
