// Two signs of a change are needed. A write sets the modification time before it changes a byte, but `cp -p` sets that
// time back. inotify reports a write only when it is over, but cannot be made to forget it. The change time would show
// both, and a harmless rename as well.
#include "base/watched_file.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"

namespace tandem {
namespace {

// A user may have only 128 inotify instances, so the process has one for all its files.
class WriteEvents {
public:
    // It is never destroyed, because a static object may hold a file.
    static WriteEvents& of_process() {
        static WriteEvents& events = *new WriteEvents;
        return events;
    }

    // Sets `written` whenever `collect` finds a write to the file. The kernel may refuse a watch, as when an editor has
    // taken them all. Such a file is still served, and only its size and time are checked.
    void watch(const File& file, std::atomic<bool>& written) {
        const std::lock_guard lock(mutex_);
        const std::string opened = fmt::format("/proc/self/fd/{}", file.descriptor());
        const int watch = inotify_add_watch(descriptor_, opened.c_str(), IN_MODIFY);
        read_events();  // an inode has one watch, and its earlier events are not for this reader
        if (watch >= 0) flags_.emplace(watch, &written);
    }

    void forget(const std::atomic<bool>& written) {
        const std::lock_guard lock(mutex_);
        const auto found = std::ranges::find(flags_, &written, &Flags::value_type::second);
        if (found == flags_.end()) return;
        if (flags_.count(found->first) == 1) inotify_rm_watch(descriptor_, found->first);
        flags_.erase(found);
    }

    void collect() {
        const std::lock_guard lock(mutex_);
        read_events();
    }

private:
    using Flags = std::multimap<int, std::atomic<bool>*>;

    // The event of a file has no name after it. If the queue has overflowed, any file may have been written.
    void read_events() {
        for (inotify_event event{}; read(descriptor_, &event, sizeof event) > 0;)
            for (const auto& [watch, written] : flags_)
                if ((event.mask & IN_Q_OVERFLOW) != 0 || (watch == event.wd && (event.mask & IN_MODIFY) != 0))
                    *written = true;
    }

    int descriptor_ = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    std::mutex mutex_;
    Flags flags_;
};

struct stat status_of(const File& file) {
    struct stat status {};
    if (fstat(file.descriptor(), &status) != 0) file.fail_to("read");
    return status;
}

int64_t nanoseconds_of(const timespec& time) { return int64_t(uint64_t(time.tv_sec) * 1'000'000'000 + time.tv_nsec); }

}  // namespace

WatchedFile::WatchedFile(const std::filesystem::path& path) : file_(path, O_RDONLY) {
    const struct stat status = status_of(file_);
    modified_at_ = nanoseconds_of(status.st_mtim);
    stamp_ = fmt::format("{}:{}:{}:{}:", status.st_ino, status.st_size, modified_at_, nanoseconds_of(status.st_ctim));
    WriteEvents::of_process().watch(file_, changed_);
}

WatchedFile::~WatchedFile() { WriteEvents::of_process().forget(changed_); }

void WatchedFile::read_at(uint64_t offset, std::span<std::byte> out) const {
    file_.read_at(offset, out);
    check_unchanged();
}

std::span<const std::byte> WatchedFile::map() { return mapping_.emplace(file_).bytes(); }

// In this order, a write that has begun cannot slip between the two signs.
void WatchedFile::check_unchanged() const {
    const struct stat status = status_of(file_);
    if (uint64_t(status.st_size) != size() || nanoseconds_of(status.st_mtim) != modified_at_) changed_ = true;
    WriteEvents::of_process().collect();
    if (changed_)
        fail("{} was changed while it was in use; start again, and replace such a file by renaming a new one over it",
             name());
    if (mapping_ && mapping_->has_faulted()) fail("cannot read {}: its storage failed while it was in use", name());
}

}  // namespace tandem
