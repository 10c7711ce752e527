// What an owner of experts has done, as /status and `tandem bench --json` give it.
#pragma once

#include "base/json_writer.h"
#include "tandem/base/activity.h"

namespace tandem::server {

JsonObject owner_json(const OwnerReport& owner);

}  // namespace tandem::server
