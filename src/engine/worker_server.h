// `tandem worker` below the command line: it opens a device, listens, and serves each connection on a thread.
#pragma once

#include "experts/remote/ucx.h"
#include "experts/remote/worker.h"
#include "tandem/engine/model_file.h"
#include "tandem/engine/options.h"

namespace tandem::engine {

class WorkerServer {
public:
    // Of the options it uses those for the device and its memory, the key and the log. It reads the whole file for its
    // digest.
    WorkerServer(const ModelFile& file, const Options& options, const experts::remote::Address& address);

    [[nodiscard]] const experts::remote::Listener& listener() const { return listener_; }
    // Returns soon after `stops` does. Several threads call that.
    void run(const std::function<bool()>& stops);

private:
    experts::remote::Listener listener_;
    experts::remote::Worker worker_;
    std::function<void(std::string_view)> log_;
};

}  // namespace tandem::engine
