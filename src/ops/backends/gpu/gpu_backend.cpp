// The back end of a GPU, and the module's entry point.
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "base/error.h"
#include "ops/backends/devices/module.h"
#include "ops/backends/gpu/kernels.h"
#include "ops/backends/gpu/loader.h"
#include "ops/checks.h"
#include "ops/core/gpu/library_gemm.h"

namespace tandem::ops::gpu {

void Queue::check_fits(const char* operation, const Arena& taken) const {
    if (taken.used() > scratch_bytes) refuse("{}: the sizes exceed those that the device was prepared for", operation);
}

namespace {

void check_movable(const Matrix& experts) {
    if (experts.outputs % tile_rows != 0) refuse("experts of {} rows cannot move between owners", experts.outputs);
}

class GpuCopier final : public Copier {
public:
    explicit GpuCopier(const Device& device) : stream_(device) {}

    void copy(void* to, const void* from, size_t bytes) override { stream_.copy(to, from, bytes); }
    void wait() override { stream_.wait_asleep(); }

private:
    Stream stream_;
};

class GpuBackend final : public SizedBackend {
public:
    explicit GpuBackend(Device device)
        : SizedBackend(device.info().architecture),
          device_(std::move(device)),
          stream_(device_),
          turns_(device_, stream_),
          marks_(device_.allocate(max_marks * sizeof(uint64_t))) {}

    [[nodiscard]] DeviceInfo info() const override { return device_.info(); }

    double measure_read_rate() override {
        // Far more than the cache holds, if there is room.
        const size_t bytes = std::min<size_t>(info().free_bytes / 2, size_t{2} << 30) >> 20 << 20;
        const Memory memory = allocate(bytes);
        constexpr int passes = 9;
        mark(0);
        for (int pass = 1; pass <= passes; ++pass) {
            read_through(queue(), memory.get(), bytes);
            mark(pass);
        }
        std::vector<double> seconds = marks(passes + 1);
        std::adjacent_difference(seconds.begin(), seconds.end(), seconds.begin());
        std::ranges::sort(seconds);
        return double(bytes) / seconds[1 + passes / 2];
    }

    Memory allocate(size_t bytes) override { return device_.allocate(bytes); }
    void upload(void* to, const void* from, size_t bytes) override { stream_.upload(to, from, bytes); }
    void download(void* to, const void* from, size_t bytes) override { stream_.download(to, from, bytes); }
    void wait() override { stream_.wait(); }

    [[nodiscard]] std::shared_ptr<void> pin(std::span<std::byte> pages) override { return device_.pin(pages); }
    [[nodiscard]] std::shared_ptr<void> pin_to_read(std::span<const std::byte> pages) override {
        return device_.pin_to_read(pages);
    }
    [[nodiscard]] std::unique_ptr<Copier> open_copier() override { return std::make_unique<GpuCopier>(device_); }

    void arrange(const Matrix& experts, std::byte* to) override { convert(repack, experts, to); }
    void restore(const Matrix& experts, std::byte* to) override {
        if (restorable_.insert(experts.type).second) learn_to_restore(queue(), experts.type);
        convert(gpu::restore, experts, to);
    }

    void load(std::span<const WeightLoad> weights, const Progress& progress) override {
        wait();
        const Memory staging = scratch_ ? scratch_ : allocate(loader_staging_bytes);
        load_weights(device_, weights, staging.get(), progress);
    }

    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override {
        if (needs_library(limits)) LibraryGemm::require();
        return SizedBackend::scratch_bytes(limits);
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
        if (needs_library(limits) && !library_) library_.emplace(device_);
        if (bytes == scratch_bytes_) return;
        scratch_.reset();
        scratch_bytes_ = 0;
        scratch_ = allocate(bytes);
        scratch_bytes_ = bytes;
    }

    void replay(int key, const std::function<void()>& operations) override {
        record(key, operations);
        stream_.replay(graphs_[key]);
    }
    void record(int key, const std::function<void()>& operations) override {
        if (Graph& graph = graphs_[key]; !graph) graph = turns_.record(operations);
    }

    void mark(int index) override { stamp_time(stream_, reinterpret_cast<uint64_t*>(marks_.get()) + index); }
    std::vector<double> marks(int count) override {
        std::vector<uint64_t> nanoseconds(count);
        download(nanoseconds.data(), marks_.get(), count * sizeof(uint64_t));
        std::vector<double> seconds(count);
        for (int i = 0; i < count; ++i) seconds[i] = double(nanoseconds[i] - nanoseconds[0]) * 1e-9;
        return seconds;
    }

    [[nodiscard]] Dependency now() const override { return turns_.now(); }
    void embed(const Embed& op) override { run(queue(), op); }
    void mix_streams(const MixStreams& op) override { check_and_run(op); }
    void quantise(const Quantise& op) override { check_and_run(op); }
    void store_keys(const StoreKeys& op) override { check_and_run(op); }
    void select_keys(const SelectKeys& op) override { check_and_run(op); }
    void attend(const Attend& op) override { check_and_run(op); }
    void remember(const AppendKv& op) override { check_and_run(op); }
    void route(const Route& op) override { check_and_run(op); }
    void activate(const Activate& op) override { check_and_run(op); }
    void sample(const Sample& op) override { check_and_run(op); }
    void accept(const Accept& op) override { run(queue(), op); }
    void look_up(const LookUp& op) override { run(queue(), op); }
    void fork(const Dispatch& op) override { check_and_run(op); }
    void borrow(const FetchExperts& op) override {
        for (const FetchExperts::Part& part : op.parts) check_movable(part.lender);
        check_and_run(op);
    }
    void await(const Await& op) override { run(queue(), op); }
    void raise(const Raise& op) override { run(queue(), op); }
    void copy_rows(const CopyRows& op) override { check_and_run(op); }

    void multiply(const Multiply& op) override {
        check(op);
        for (const Product& product : op.products) {
            const gguf::TensorType type = product.matrix.type;
            check_input("multiply", op.input, product.matrix,
                        op.approximate ? approximate_forms_for(type) : forms_for(type, Use::Product));
        }
        op.approximate&& library_ ? run_approximately(queue(), *library_, op) : run(queue(), op);
    }

    void run_experts(const RunExperts& op) override {
        check(op);
        for (const Matrix& matrix : {op.gate, op.up})
            check_input("run_experts", op.input, matrix, form_for(matrix.type, Use::Experts));
        run(queue(), op);
    }

private:
    [[nodiscard]] Queue queue() { return {device_, stream_, turns_, scratch_.get(), scratch_bytes_, tiles_}; }

    void convert(decltype(repack)* between_layouts, const Matrix& experts, std::byte* to) const {
        check_movable(experts);
        if (!is_tiled(experts.type, Use::Experts))
            return stream_.copy(to, experts.data, experts.count * experts.file_bytes());
        between_layouts(stream_, experts.type, experts.inputs, experts.count * experts.outputs, experts.data, to);
    }

    template <class Operation>
    void check_and_run(const Operation& op) {
        check(op);
        run(queue(), op);
    }

    Device device_;
    Stream stream_;
    DependentLaunch turns_;
    Memory marks_, scratch_;
    size_t scratch_bytes_ = 0;
    TileChoices tiles_;
    std::optional<LibraryGemm> library_;
    std::set<gguf::TensorType> restorable_;
    std::map<int, Graph> graphs_;
};

std::unique_ptr<Backend> open(int index) { return std::make_unique<GpuBackend>(Device(index, any_kernel())); }

}  // namespace
}  // namespace tandem::ops::gpu

extern "C" [[gnu::visibility("default")]] const tandem::ops::GpuModule* tandem_gpu_module() {
    using namespace tandem::ops;
    static const GpuModule module{gpu_interface_version, gpu::list_devices, gpu::open};
    return &module;
}
