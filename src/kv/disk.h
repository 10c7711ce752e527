// The cache on disk. A thread of its own writes and deletes, in order, so that no answer waits for that.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "kv/files.h"
#include "kv/folder.h"

namespace tandem::kv {

using Log = std::function<void(std::string_view)>;

// One thread at a time may use it, and others may `load` meanwhile. An entry serves from the moment that it is put.
class Disk {
public:
    // Lists what earlier runs left, and deletes what is damaged, half written or beyond the budget.
    Disk(std::unique_ptr<Folder> folder, uint64_t budget, const Origin& origin, StateSpec spec, Log log);
    // Waits for the writes.
    ~Disk();

    // Runs `reader` on the catalogue, which the writing thread leaves alone meanwhile.
    template <class Reader>
    auto inspect(const Reader& reader) const {
        const std::lock_guard lock(mutex_);
        return reader(std::as_const(catalogue_));
    }

    // Ages the entries by one request, and has the writing thread forget those whose files were removed.
    void visit(const Prefix& prompt);
    // Whether it has the entry, which then counts as just used.
    bool renew(const Digest& name, Mark mark);
    // The entry must be new, and have its state. While many writes wait, it is left out unless `insist`.
    void put(Entry entry, bool insist);
    // Reads only the pages that hold the first `length` tokens. `known` are the entry's first pages, if the caller has
    // them. A failure is logged and returns null, and a damaged entry is deleted.
    [[nodiscard]] State load(const Entry& entry, int length, std::span<const SavedPage> known);
    void remove(const Digest& name);
    // Returns when the writing thread has nothing left to do.
    void wait();

private:
    void scan();
    void delete_later(const std::vector<Removed>& removed);
    void forget_missing();
    void write(const Entry& entry);
    void work();

    std::unique_ptr<Folder> folder_;
    Files files_;
    Origin origin_;
    StateSpec spec_;
    Log log_;
    bool failing_ = false;  // the writing thread's

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    Catalogue catalogue_;
    std::deque<std::function<void()>> queue_;  // a job stays in it until it is done
    int waiting_writes_ = 0;
    bool closing_ = false;
    std::thread writer_;
};

}  // namespace tandem::kv
