// A device: its memory, its layout of weights, and its implementation of the operations.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/gguf/tensor.h"
#include "ops/operations.h"
#include "ops/tile_choices.h"

namespace tandem::ops {

// Memory of a back end, aligned to 256 bytes. It must not outlive the back end.
using Memory = std::shared_ptr<std::byte>;

// Called on the thread that asked for the work. An exception from it ends the work.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

struct DeviceInfo {
    std::string id;    // as --device takes it: "cpu", "cuda:0", "hip:1"
    std::string name;  // "NVIDIA H200"
    uint64_t total_bytes = 0;
    uint64_t free_bytes = 0;
    // Of a GPU.
    std::string architecture{};  // "sm_90", "gfx1151"
    std::string runtime{};       // "CUDA 13.0, driver 13.0"
    // An integrated GPU's sizes are those of its pool. What exceeds that is allocated in host memory, and read there.
    bool integrated = false;
    bool carved_out = false;  // the pool was set aside at boot; otherwise it is drawn from host memory too
};

// The largest sizes that operations will be asked for.
struct Limits {
    int rows = 0, context = 0;
    int width = 0, vocabulary = 0;
    int heads = 0, window = 0;
    int index_heads = 0, index_top_k = 0;
    int experts = 0, experts_used = 0, expert_width = 0;
    size_t approximate_weights = 0;  // of one matrix in an approximate Multiply
};

struct WeightLoad {
    const gguf::Tensor* tensor;
    Use use;
    std::byte* to;  // stored_bytes(*tensor, use) long
};

// Copies between the host and a device beside its operations, in no order with them. Any one thread may use it.
class Copier {
public:
    virtual ~Copier() = default;
    // In order with earlier copies. Both sides must stay as they are until `wait` returns.
    virtual void copy(void* to, const void* from, size_t bytes) = 0;
    virtual void wait() = 0;
};

class Backend : public Operations {
public:
    // With the memory that is free now.
    [[nodiscard]] virtual DeviceInfo info() const = 0;
    // Measures how fast the device reads its own memory, in bytes a second. Takes under a second.
    virtual double measure_read_rate() = 0;

    virtual Memory allocate(size_t bytes) = 0;
    // Both are ordered with the operations. The host's side may be reused as soon as they return.
    virtual void upload(void* to, const void* from, size_t bytes) = 0;
    virtual void download(void* to, const void* from, size_t bytes) = 0;
    // Returns when every operation so far is done.
    virtual void wait() = 0;

    // Whether its memory is the host's.
    [[nodiscard]] virtual bool is_host() const = 0;
    // While the result lives, operations can reach these whole pages of host memory, and copies run at the link's rate.
    [[nodiscard]] virtual std::shared_ptr<void> pin(std::span<std::byte> pages) = 0;
    // The same for pages that cannot be written. Null on the host, and where the driver declines.
    [[nodiscard]] virtual std::shared_ptr<void> pin_to_read(std::span<const std::byte> pages) = 0;
    [[nodiscard]] virtual std::unique_ptr<Copier> open_copier() = 0;
    // Turn experts that lie side by side from the file's layout into this back end's, and back. Both layouts have the
    // same size, both sides are in its memory, and both calls are ordered with the operations.
    virtual void arrange(const Matrix& experts, std::byte* to) = 0;
    virtual void restore(const Matrix& experts, std::byte* to) = 0;

    // The memory that a tensor needs here; 0 if it is used where it is mapped. Refuses an unsupported shape.
    [[nodiscard]] virtual size_t stored_bytes(const gguf::Tensor& tensor, Use use) const = 0;
    virtual void load(std::span<const WeightLoad> weights, const Progress& progress) = 0;
    // The set of Form that a product with such weights reads.
    [[nodiscard]] virtual unsigned forms_for(gguf::TensorType type, Use use) const = 0;
    // The same for an approximate Multiply. It includes the exact one's.
    [[nodiscard]] virtual unsigned approximate_forms_for(gguf::TensorType type) const {
        return forms_for(type, Use::Product);
    }

    // Of one stored key and one stored index key.
    [[nodiscard]] virtual int key_bytes() const = 0;
    [[nodiscard]] virtual int index_key_bytes() const = 0;

    // The operations' own scratch. Both refuse limits that the device cannot serve. After `prepare`, no operation
    // within the limits allocates. It also forgets every recording.
    [[nodiscard]] virtual size_t scratch_bytes(const Limits& limits) const = 0;
    virtual void prepare(const Limits& limits) = 0;
    // Only a GPU has such choices. It forgets every recording.
    virtual void choose_tiles(const TileChoices& /*tiles*/) {}

    // Whether `replay` records. If so, `operations` runs only the first time that a key is used, and what it asked
    // for is repeated after that.
    [[nodiscard]] virtual bool records() const = 0;
    virtual void replay(int key, const std::function<void()>& operations) = 0;
    // Makes the recording now, and runs nothing. Recording may wait for the whole device.
    virtual void record(int key, const std::function<void()>& operations) = 0;

    // Notes the device's clock, in order with the operations, as time number `index` of at most `max_marks`.
    static constexpr int max_marks = 32768;
    virtual void mark(int index) = 0;
    // Waits, and gives the first `count` marks in seconds from the first.
    virtual std::vector<double> marks(int count) = 0;
};

}  // namespace tandem::ops
