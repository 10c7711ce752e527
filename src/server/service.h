// What the routes and the exchanges of one server share.
#pragma once

#include <atomic>

#include "server/histogram.h"
#include "server/request.h"
#include "server/response_store.h"

namespace tandem::server {

struct Service {
    const Options options;
    const engine::Plan plan;
    const ServedModel model;
    const grammar::GuideMaker guides;

    std::atomic<engine::Scheduler*> scheduler = nullptr;  // null while the model loads
    std::atomic<bool> draining = false;

    ResponseStore responses = ResponseStore();

    // These are in seconds, and only the network thread uses them.
    Histogram first_token{}, duration{};

    void log(std::string_view line) const {
        if (options.serving.log) options.serving.log(line);
    }
};

}  // namespace tandem::server
