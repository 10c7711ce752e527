// What CUDA and HIP do alike. It is compiled once for each.
#include "device/gpu/runtime.h"

#include <algorithm>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "device/gpu/vendor.h"

namespace tandem::device::gpu {
namespace {

using vendor::check;

// This much of an integrated GPU's pool is left for the driver's kernels and graphs.
constexpr size_t pool_reserve = size_t{128} << 20;

void forget_error() { static_cast<void>(VENDOR(GetLastError)()); }

VENDOR(Stream_t) handle_of(const Stream& stream) { return static_cast<VENDOR(Stream_t)>(stream.handle()); }

std::shared_ptr<void> create_stream() {
    VENDOR(Stream_t) stream = nullptr;
    check(VENDOR(StreamCreateWithFlags)(&stream, VENDOR(StreamNonBlocking)), "to create a stream");
    return {stream, VENDOR(StreamDestroy)};
}

std::shared_ptr<void> create_event(unsigned flags) {
    VENDOR(Event_t) event = nullptr;
    check(VENDOR(EventCreateWithFlags)(&event, flags | VENDOR(EventDisableTiming)), "to create an event");
    return {event, VENDOR(EventDestroy)};
}

VENDOR(Event_t) record(const std::shared_ptr<void>& event, void* stream) {
    auto* handle = static_cast<VENDOR(Event_t)>(event.get());
    check(VENDOR(EventRecord)(handle, static_cast<VENDOR(Stream_t)>(stream)), "to record an event");
    return handle;
}

// Makes later work in one stream follow the earlier work of another.
void follow(void* later, void* earlier, const std::shared_ptr<void>& event) {
    check(VENDOR(StreamWaitEvent)(static_cast<VENDOR(Stream_t)>(later), record(event, earlier), 0),
          "to order two streams");
}

}  // namespace

void vendor::check(VENDOR(Error_t) status, const char* doing) {
    if (status == VENDOR(Success)) return;
    forget_error();
    fail(VENDOR_NAME " failed {}: {}", doing, VENDOR(GetErrorString)(status));
}

void vendor::check_shared_memory(const Capabilities& capabilities, size_t bytes) {
    if (bytes > capabilities.shared_limit)
        fail("a kernel takes {} of shared memory, and this GPU has {}", format_bytes(bytes),
             format_bytes(capabilities.shared_limit));
}

// The work gets a thread of its own, since a thread on which the device stayed current would create the context again.
void leaving_no_context(int index, const std::function<void()>& work) {
    const bool held_before = vendor::context_is_held(index);
    const auto release = [&] {
        if (!held_before && vendor::context_is_held(index) && VENDOR(SetDevice)(index) == VENDOR(Success))
            static_cast<void>(VENDOR(DeviceReset)());
    };
    std::async(std::launch::async, [&] {
        try {
            work();
        } catch (...) {
            release();
            throw;
        }
        release();
    }).get();
}

struct Gpu::Mapping {
    std::span<std::byte> pages;
    std::byte* on_device = nullptr;
    std::shared_ptr<void> registration;  // null where another GPU has registered the pages, for all of them
};

// An integrated GPU's allocations that are not in host memory. Any thread may free one.
struct Gpu::Pool {
    std::mutex mutex;
    std::map<const void*, const void*> begin_by_end;
};

Gpu::Gpu(int index, const void* any_kernel, size_t shared_limit)
    : index_(index),
      integrated_(info().integrated),
      capabilities_(vendor::capabilities_of(index, any_kernel)),
      pool_(std::make_shared<Pool>()) {
    capabilities_.shared_limit = std::min(capabilities_.shared_limit, shared_limit);
}

void Gpu::make_current() const { check(VENDOR(SetDevice)(index_), "to open a device"); }

DeviceInfo Gpu::info() const { return vendor::describe(index_); }

Memory Gpu::allocate(size_t bytes) const {
    make_current();
    if (integrated_ && bytes + pool_reserve > info().free_bytes) return vendor::allocate_on_host(bytes);
    void* memory = nullptr;
    check(VENDOR(Malloc)(&memory, bytes), fmt::format("to allocate {}", format_bytes(bytes)).c_str());
    auto* begin = static_cast<std::byte*>(memory);
    if (!integrated_) return {begin, VENDOR(Free)};
    Memory owner(begin, [pool = pool_, bytes](std::byte* freed) {
        std::unique_lock lock(pool->mutex);
        pool->begin_by_end.erase(freed + bytes);
        lock.unlock();  // Freeing waits for the whole GPU, and must not hold up an upload.
        static_cast<void>(VENDOR(Free)(freed));
    });
    const std::lock_guard lock(pool_->mutex);
    pool_->begin_by_end.emplace(begin + bytes, begin);
    return owner;
}

bool Gpu::is_in_pool(const void* address) const {
    const std::lock_guard lock(pool_->mutex);
    const auto found = pool_->begin_by_end.upper_bound(address);
    return found != pool_->begin_by_end.end() && std::less_equal()(found->second, address);
}

Memory Gpu::allocate_pinned(size_t bytes) const {
    make_current();
    return vendor::allocate_on_host(bytes);
}

std::shared_ptr<void> Gpu::pin(std::span<std::byte> pages) { return pin_with(0, pages); }

std::shared_ptr<void> Gpu::pin_to_read(std::span<const std::byte> pages) {
    constexpr std::optional<unsigned> read_only = VENDOR_READ_ONLY;
    if (!read_only) return nullptr;
    try {
        return pin_with(*read_only, {const_cast<std::byte*>(pages.data()), pages.size()});
    } catch (const RunError&) {
        return nullptr;
    }
}

std::shared_ptr<void> Gpu::pin_with(unsigned flags, std::span<std::byte> pages) {
    make_current();
    const auto mapping = std::make_shared<Mapping>();
    mapping->pages = pages;
    const VENDOR(Error_t) status = VENDOR(HostRegister)(
        pages.data(), pages.size(), flags | VENDOR(HostRegisterPortable) | VENDOR(HostRegisterMapped));
    if (status == VENDOR(ErrorHostMemoryAlreadyRegistered)) {
        forget_error();
    } else {
        check(status, fmt::format("to pin {} of host memory", format_bytes(pages.size())).c_str());
        mapping->registration.reset(pages.data(), VENDOR(HostUnregister));
    }
    void* on_device = nullptr;
    check(VENDOR(HostGetDevicePointer)(&on_device, pages.data(), 0), "to map host memory");
    mapping->on_device = static_cast<std::byte*>(on_device);
    std::erase_if(mappings_, [](const std::weak_ptr<Mapping>& old) { return old.expired(); });
    mappings_.push_back(mapping);
    return mapping;
}

void* Gpu::reach_untyped(const void* address) const {
    for (const std::weak_ptr<Mapping>& weak : mappings_) {
        const std::shared_ptr<Mapping> mapping = weak.lock();
        if (!mapping) continue;
        const uintptr_t offset =
            reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(mapping->pages.data());
        if (offset < mapping->pages.size()) return mapping->on_device + offset;
    }
    return const_cast<void*>(address);
}

Stream::Stream(const Gpu& device) : device_(device) {
    device.make_current();
    stream_ = create_stream();
}

void Stream::launch_untyped(const void* kernel, const LaunchShape& shape, const void* parameters) const {
    device_.make_current();
    if (only_loading_) return vendor::load_kernel(device_.capabilities(), kernel, shape);
    void* argument = const_cast<void*>(parameters);
    vendor::launch(device_.capabilities(), handle_of(*this), kernel, shape, &argument);
    ++launches_;
}

void Stream::fork_untyped(const void* kernel, const LaunchShape& shape, const void* parameters) const {
    if (only_loading_) return launch_untyped(kernel, shape, parameters);
    device_.make_current();
    if (!side_) {
        side_event_ = create_event(0);
        side_ = create_stream();
    }
    follow(side_.get(), handle(), side_event_);
    is_forked_ = true;
    Capabilities without_pdl = device_.capabilities();
    without_pdl.has_pdl = false;
    void* argument = const_cast<void*>(parameters);
    vendor::launch(without_pdl, static_cast<VENDOR(Stream_t)>(side_.get()), kernel, shape, &argument);
}

void Stream::join() const {
    if (only_loading_ || !std::exchange(is_forked_, false)) return;
    device_.make_current();
    follow(handle(), side_.get(), side_event_);
}

void Stream::upload(void* to, const void* from, size_t bytes) const {
    device_.make_current();
    if (device_.integrated()) return copy_in_order(to, from, bytes);
    check(VENDOR(MemcpyAsync)(to, from, bytes, VENDOR(MemcpyHostToDevice), handle_of(*this)), "to copy to the device");
}

void Stream::download(void* to, const void* from, size_t bytes) const {
    device_.make_current();
    if (device_.integrated()) return copy_in_order(to, from, bytes);
    check(VENDOR(MemcpyAsync)(to, from, bytes, VENDOR(MemcpyDeviceToHost), handle_of(*this)),
          "to copy from the device");
    wait();
}

// Both sides may be host memory, which a runtime may copy at once, or after the call has returned.
void Stream::copy_in_order(void* to, const void* from, size_t bytes) const {
    wait();
    copy(to, from, bytes);
    wait();
}

void Stream::copy(void* to, const void* from, size_t bytes) const {
    device_.make_current();
    check(VENDOR(MemcpyAsync)(to, from, bytes, VENDOR(MemcpyDefault), handle_of(*this)), "to copy");
}

void Stream::wait_asleep() const {
    device_.make_current();
    join();
    const std::shared_ptr<void> event = create_event(VENDOR(EventBlockingSync));
    check(VENDOR(EventSynchronize)(record(event, handle())), "while copying");
}

void Stream::wait() const {
    device_.make_current();
    join();
    check(VENDOR(StreamSynchronize)(handle_of(*this)), "while running");
}

Graph Stream::capture(const std::function<void()>& launches) const {
    device_.make_current();
    join();
    VENDOR(Graph_t) captured = nullptr;
    check(VENDOR(StreamBeginCapture)(handle_of(*this), VENDOR(StreamCaptureModeThreadLocal)),
          "to start capturing a graph");
    try {
        launches();
        join();
    } catch (...) {
        is_forked_ = false;
        if (VENDOR(StreamEndCapture)(handle_of(*this), &captured) == VENDOR(Success))
            static_cast<void>(VENDOR(GraphDestroy)(captured));
        forget_error();
        throw;
    }
    check(VENDOR(StreamEndCapture)(handle_of(*this), &captured), "to capture a step's graph");
    const std::shared_ptr<void> captured_owner(captured, VENDOR(GraphDestroy));
    VENDOR(GraphExec_t) graph = nullptr;
    check(VENDOR(GraphInstantiateWithFlags)(&graph, captured, 0), "to build a step's graph");
    Graph owner(graph, VENDOR(GraphExecDestroy));
    // Otherwise the first replay would upload the graph, perhaps while another owner on this GPU is waiting for that
    // replay.
    vendor::upload_graph(graph, handle_of(*this));
    wait();
    return owner;
}

void Stream::replay(const Graph& graph) const {
    device_.make_current();
    check(VENDOR(GraphLaunch)(static_cast<VENDOR(GraphExec_t)>(graph.get()), handle_of(*this)), "to replay a step");
}

void Stream::load_kernels(const std::function<void()>& launches) {
    const auto stop = [](Stream* stream) { stream->only_loading_ = false; };
    const std::unique_ptr<Stream, decltype(stop)> stops_on_return(this);
    only_loading_ = true;
    launches();
}

}  // namespace tandem::device::gpu
