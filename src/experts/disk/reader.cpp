#include "experts/disk/reader.h"

#include <fcntl.h>
#include <liburing.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/portable.h"
#include "base/watched_file.h"

namespace tandem::experts {
namespace reading {

// The same file, opened again for direct I/O if its file system has that.
class DirectFile {
public:
    explicit DirectFile(const WatchedFile& watched)
        : watched_(watched),
          direct_(
              open(fmt::format("/proc/self/fd/{}", watched.descriptor()).c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC)) {}
    ~DirectFile() {
        if (is_direct()) close(direct_);
    }
    DirectFile(const DirectFile&) = delete;
    DirectFile& operator=(const DirectFile&) = delete;

    [[nodiscard]] const WatchedFile& watched() const { return watched_; }
    [[nodiscard]] bool is_direct() const { return direct_ >= 0; }
    [[nodiscard]] int descriptor() const { return is_direct() ? direct_ : watched_.descriptor(); }

private:
    const WatchedFile& watched_;
    int direct_;
};

struct BlockRead {
    const gguf::Tensor* tensor;
    const DirectFile* file;  // null for a tensor that is made on demand, whose own offsets these then are
    uint64_t offset;
    std::span<std::byte> blocks;
    size_t needed;  // of those bytes, since the last block may pass the file's end
    int tag;
    size_t done = 0;
    std::string error{};

    // Takes the result of reading the rest, and returns whether the read is over.
    bool advance(ssize_t result) {
        if (result == -EINTR || result == -EAGAIN) return false;
        if (result <= 0) error = result == 0 ? "it ends too early" : std::generic_category().message(int(-result));
        done += size_t(std::max<ssize_t>(result, 0));
        return result <= 0 || done >= needed;
    }
};

class ReadQueue {
public:
    virtual ~ReadQueue() = default;
    virtual void add(BlockRead read) = 0;
    virtual void submit() = 0;
    virtual std::optional<BlockRead> finished(bool waits) = 0;
};

class UringQueue final : public ReadQueue {
public:
    // Gives null where the kernel or a container's rules forbid io_uring.
    static std::unique_ptr<ReadQueue> open() {
        auto queue = std::make_unique<UringQueue>();
        queue->is_open_ = io_uring_queue_init(depth, &queue->ring_, 0) == 0;
        return queue->is_open_ ? std::move(queue) : nullptr;
    }
    ~UringQueue() override {
        if (!is_open_) return;
        for (io_uring_cqe* done = nullptr; in_flight_ > 0 && next_completion(done, true); --in_flight_)
            io_uring_cqe_seen(&ring_, done);
        io_uring_queue_exit(&ring_);
    }

    void add(BlockRead read) override { backlog_.push_back(&reads_.emplace_back(std::move(read))); }

    void submit() override {
        const BlockRead* last = nullptr;
        for (; !backlog_.empty() && in_flight_ < depth; backlog_.pop_front(), ++in_flight_) {
            BlockRead& read = *backlog_.front();
            const std::span<std::byte> rest = read.blocks.subspan(read.done);
            io_uring_sqe* entry = io_uring_get_sqe(&ring_);
            io_uring_prep_read(entry, read.file->descriptor(), rest.data(), unsigned(rest.size()),
                               read.offset + read.done);
            io_uring_sqe_set_data(entry, &read);
            last = &read;
        }
        while (last != nullptr && io_uring_sq_ready(&ring_) > 0)
            if (const int status = io_uring_submit(&ring_); status < 0)
                fail("cannot start to read {}: {}", last->file->watched().name(),
                     std::generic_category().message(-status));
    }

    std::optional<BlockRead> finished(bool waits) override {
        for (io_uring_cqe* done = nullptr; next_completion(done, waits);) {
            auto* read = static_cast<BlockRead*>(io_uring_cqe_get_data(done));
            const bool is_over = read->advance(done->res);
            io_uring_cqe_seen(&ring_, done);
            --in_flight_;
            if (!is_over) backlog_.push_front(read);
            submit();
            if (!is_over) continue;
            BlockRead result = std::move(*read);
            reads_.erase(std::ranges::find_if(reads_, [&](const BlockRead& each) { return &each == read; }));
            return result;
        }
        if (waits) fail("cannot wait for a read from the disk");
        return std::nullopt;
    }

private:
    static constexpr int depth = 1024;

    bool next_completion(io_uring_cqe*& done, bool waits) {
        int status = -EINTR;
        while (status == -EINTR) status = waits ? io_uring_wait_cqe(&ring_, &done) : io_uring_peek_cqe(&ring_, &done);
        return status == 0;
    }

    io_uring ring_{};
    bool is_open_ = false;
    std::list<BlockRead> reads_;
    std::deque<BlockRead*> backlog_;
    int in_flight_ = 0;
};

class ThreadQueue final : public ReadQueue {
public:
    ThreadQueue() {
        for (std::jthread& thread : threads_)
            thread = std::jthread([this](const std::stop_token& stop) { serve(stop); });
    }

    void add(BlockRead read) override {
        const std::lock_guard lock(mutex_);
        waiting_.push_back(std::move(read));
    }

    void submit() override { arrived_.notify_all(); }

    std::optional<BlockRead> finished(bool waits) override {
        std::unique_lock lock(mutex_);
        if (waits) ended_.wait(lock, [this] { return !finished_.empty(); });
        if (finished_.empty()) return std::nullopt;
        BlockRead read = std::move(finished_.front());
        finished_.pop_front();
        return read;
    }

private:
    static void perform(BlockRead& read) {
        try {
            if (read.file == nullptr) return read.tensor->read(read.offset, read.blocks.first(read.needed));
        } catch (const std::exception& error) {
            read.error = error.what();
            return;
        }
        for (bool is_over = false; !is_over;) {
            const std::span<std::byte> rest = read.blocks.subspan(read.done);
            const ssize_t result =
                pread(read.file->descriptor(), rest.data(), rest.size(), off_t(read.offset + read.done));
            is_over = read.advance(result < 0 ? -errno : result);
        }
    }

    void serve(const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        while (arrived_.wait(lock, stop, [this] { return !waiting_.empty(); }) && !stop.stop_requested()) {
            BlockRead read = std::move(waiting_.front());
            waiting_.pop_front();
            lock.unlock();
            perform(read);
            lock.lock();
            finished_.push_back(std::move(read));
            ended_.notify_one();
        }
    }

    std::mutex mutex_;
    std::condition_variable_any arrived_;
    std::condition_variable ended_;
    std::deque<BlockRead> waiting_, finished_;
    std::array<std::jthread, 8> threads_;  // enough requests at once for an SSD's full rate
};

}  // namespace reading

using reading::BlockRead, reading::DirectFile, reading::ReadQueue, reading::ThreadQueue, reading::UringQueue;

struct DiskReader::Parts {
    std::map<const WatchedFile*, DirectFile> files;
    std::unique_ptr<ReadQueue> queue;
    bool uses_uring = false;
    std::vector<int> tags;
};

size_t DiskReader::room_for(uint64_t bytes) { return round_up<size_t>(bytes, block_bytes) + block_bytes; }

DiskReader::DiskReader(std::span<const gguf::Tensor* const> tensors) : parts_(std::make_unique<Parts>()) {
    for (const gguf::Tensor* tensor : tensors)
        if (tensor->file != nullptr) parts_->files.try_emplace(tensor->file, *tensor->file);
    if (std::ranges::count(tensors, nullptr, &gguf::Tensor::file) == 0) parts_->queue = UringQueue::open();
    parts_->uses_uring = parts_->queue != nullptr;
    if (!parts_->queue) parts_->queue = std::make_unique<ThreadQueue>();
}

DiskReader::~DiskReader() = default;

const std::byte* DiskReader::add(const gguf::Tensor& tensor, uint64_t offset, uint64_t bytes, std::byte* room,
                                 int tag) {
    if (tensor.file == nullptr) {
        parts_->queue->add({&tensor, nullptr, offset, {room, bytes}, bytes, tag});
        return room;
    }
    const uint64_t in_file = tensor.file->offset_of(tensor.mapped) + offset, before = in_file % block_bytes;
    const std::span blocks(room, round_up<size_t>(before + bytes, block_bytes));
    parts_->queue->add({&tensor, &parts_->files.at(tensor.file), in_file - before, blocks, before + bytes, tag});
    return room + before;
}

void DiskReader::submit() { parts_->queue->submit(); }

std::span<const int> DiskReader::finished(bool waits) {
    parts_->tags.clear();
    std::set<const WatchedFile*> touched;
    while (const std::optional<BlockRead> read = parts_->queue->finished(std::exchange(waits, false))) {
        const DirectFile* file = read->file;
        if (file == nullptr && !read->error.empty()) fail("{}", read->error);
        parts_->tags.push_back(read->tag);
        if (file == nullptr) continue;
        touched.insert(&file->watched());
        if (!file->is_direct())
            posix_fadvise(file->descriptor(), off_t(read->offset), off_t(read->blocks.size()), POSIX_FADV_DONTNEED);
        if (read->error.empty()) continue;
        file->watched().check_unchanged();
        fail("cannot read {}: {}", file->watched().name(), read->error);
    }
    for (const WatchedFile* file : touched) file->check_unchanged();
    return parts_->tags;
}

std::string DiskReader::method() const {
    if (parts_->files.empty()) return "threads, from weights that are made on demand";
    const bool is_direct = std::ranges::all_of(parts_->files, [](const auto& file) { return file.second.is_direct(); });
    return fmt::format("{}, {}", parts_->uses_uring ? "io_uring" : "threads", is_direct ? "direct" : "buffered");
}

}  // namespace tandem::experts
