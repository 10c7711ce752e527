// The back end of a GPU, and the module's entry point.
#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <set>

#include "base/error.h"
#include "device/gpu/uploader.h"
#include "ops/backends/devices/module.h"
#include "ops/backends/gpu/loader.h"
#include "ops/backends/gpu/sizes.h"
#include "ops/core/gpu/family.h"
#include "ops/core/gpu/library_gemm.h"
#include "ops/deepseek/gpu/family.h"
#include "ops/exchange/gpu/family.h"
#include "ops/gqa/gpu/family.h"

namespace tandem::ops::gpu {

void Queue::check_fits(const char* operation, const Arena& taken) const {
    if (taken.used() > scratch_bytes) refuse("{}: the sizes exceed those that the device was prepared for", operation);
}

namespace {

class GpuCopier final : public Copier {
public:
    explicit GpuCopier(const Gpu& device) : stream_(device) {}

    void copy(void* to, const void* from, size_t bytes) override { stream_.copy(to, from, bytes); }
    void wait() override { stream_.wait_asleep(); }

private:
    Stream stream_;
};

class GpuBackend final : public Sized<Backend> {
public:
    GpuBackend(Gpu device, bool uses_graphs)
        : Sized(device.info().architecture),
          uses_graphs_(uses_graphs),
          device_(std::move(device)),
          stream_(device_),
          uploader_(device_, stream_),
          pdl_(device_, stream_),
          marks_(device_.allocate(max_marks * sizeof(uint64_t))) {
        add_core_kernels(kernels_, queue_);
        add_exchange_kernels(kernels_, queue_);
        deepseek::gpu::add_kernels(kernels_, queue_);
        gqa::gpu::add_kernels(kernels_, queue_);
    }

    [[nodiscard]] DeviceInfo info() const override { return device_.info(); }

    double measure_read_rate() override {
        // The buffer is far larger than the L2 cache, if there is room.
        const size_t bytes = std::min<size_t>(info().free_bytes / 2, size_t{2} << 30) >> 20 << 20;
        const Memory memory = allocate(bytes);
        constexpr int passes = 9;
        mark(0);
        for (int pass = 1; pass <= passes; ++pass) {
            read_through(queue_, memory.get(), bytes);
            mark(pass);
        }
        std::vector<double> seconds = marks(passes + 1);
        std::adjacent_difference(seconds.begin(), seconds.end(), seconds.begin());
        std::ranges::sort(seconds);
        return double(bytes) / seconds[1 + passes / 2];
    }

    Memory allocate(size_t bytes) override { return device_.allocate(bytes); }
    void upload(void* to, const void* from, size_t bytes) override { uploader_.upload(to, from, bytes); }
    void download(void* to, const void* from, size_t bytes) override { stream_.download(to, from, bytes); }
    void wait() override { stream_.wait(); }

    [[nodiscard]] std::shared_ptr<void> pin(std::span<std::byte> pages) override { return device_.pin(pages); }
    [[nodiscard]] std::shared_ptr<void> pin_to_read(std::span<const std::byte> pages) override {
        return device_.pin_to_read(pages);
    }
    [[nodiscard]] std::unique_ptr<Copier> open_copier() override { return std::make_unique<GpuCopier>(device_); }

    void arrange(const Matrix& experts, std::byte* to) override { convert(repack, experts, to); }
    void restore(const Matrix& experts, std::byte* to) override {
        if (restorable_.insert(experts.type).second) prepare_restore(queue_, experts.type);
        convert(gpu::restore, experts, to);
    }

    void load(std::span<const WeightLoad> weights, const Progress& progress) override {
        wait();
        const Memory staging = scratch_ ? scratch_ : allocate(loader_staging_bytes);
        load_weights(device_, weights, staging.get(), progress);
    }

    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override {
        if (needs_library(target(), limits)) LibraryGemm::require();
        return Sized::scratch_bytes(limits);
    }

    void choose_tiles(const TileChoices& tiles) override {
        wait();
        graphs_.clear();
        tiles_ = tiles;
    }

    void prepare(const Limits& limits) override {
        const size_t bytes = scratch_bytes(limits);
        wait();
        graphs_.clear();
        kernels_.prepare(limits);
        if (bytes == queue_.scratch_bytes) return;
        scratch_.reset();
        queue_.scratch_bytes = 0;
        scratch_ = allocate(bytes);
        queue_.scratch = scratch_.get();
        queue_.scratch_bytes = bytes;
    }

    [[nodiscard]] bool captures_graphs() const override { return uses_graphs_; }
    void replay(int key, const std::function<void()>& operations) override {
        if (!uses_graphs_) return operations();
        capture(key, operations);
        stream_.replay(graphs_[key]);
    }
    void capture(int key, const std::function<void()>& operations) override {
        if (graphs_.contains(key)) return;
        // Loading a kernel at its first launch may wait for the whole GPU, on which another owner may be waiting for
        // that very launch.
        if (!uses_graphs_) stream_.load_kernels(operations);
        graphs_.emplace(key, uses_graphs_ ? pdl_.capture(operations) : nullptr);
    }
    void forget_graphs() override {
        wait();
        graphs_.clear();
    }
    void stop_capturing() override {
        forget_graphs();
        uses_graphs_ = false;
    }

    void mark(int index) override { stamp_time(stream_, reinterpret_cast<uint64_t*>(marks_.get()) + index); }
    std::vector<double> marks(int count) override {
        std::vector<uint64_t> nanoseconds(count);
        download(nanoseconds.data(), marks_.get(), count * sizeof(uint64_t));
        std::vector<double> seconds(count);
        for (int i = 0; i < count; ++i) seconds[i] = double(nanoseconds[i] - nanoseconds[0]) * 1e-9;
        return seconds;
    }

    [[nodiscard]] Dependency now() const override { return pdl_.now(); }
    void run_any(const AnyOperation& op) override { kernels_.run(op); }

private:
    void convert(decltype(repack)* between_layouts, const Matrix& experts, std::byte* to) const {
        check_movable(experts);
        if (!is_tiled(experts.type, Use::Experts))
            return stream_.copy(to, experts.data, experts.count * experts.file_bytes());
        between_layouts(stream_, experts.type, experts.inputs, experts.count * experts.outputs, experts.data, to);
    }

    bool uses_graphs_;
    Gpu device_;
    Stream stream_;
    Uploader uploader_;
    DependentLaunch pdl_;
    Memory marks_, scratch_;
    TileChoices tiles_;
    Queue queue_{device_, stream_, pdl_, nullptr, 0, tiles_};
    KernelTable kernels_;
    std::set<gguf::TensorType> restorable_;
    std::map<int, Graph> graphs_;  // without graphs, null for each key whose kernels are loaded
};

// A visit must not destroy a context that another thread has just opened.
std::mutex opening;

std::unique_ptr<Backend> open(int index, const GpuOptions& options) {
    const std::lock_guard lock(opening);
    return std::make_unique<GpuBackend>(Gpu(index, any_kernel(), options.shared_bytes), options.graphs);
}

void visit_device(int index, const std::function<void(Backend&)>& use) {
    const std::lock_guard lock(opening);
    leaving_no_context(index, [&] {
        GpuBackend backend(Gpu(index, any_kernel(), GpuOptions().shared_bytes), true);
        use(backend);
    });
}

}  // namespace
}  // namespace tandem::ops::gpu

extern "C" [[gnu::visibility("default")]] const tandem::ops::GpuModule* tandem_gpu_module() {
    using namespace tandem::ops;
    static const GpuModule module{gpu_interface_digest(), gpu::list_devices, gpu::open, gpu::visit_device};
    return &module;
}
