#include "hardware/machine.h"

#include "base/error.h"
#include "ops/backends/cpu/cpu.h"
#include "ops/backends/gpu/sizes.h"

namespace tandem::hardware {
namespace {

using namespace ops;

// It has the sizes of the real back end, which is all that planning asks for.
class AbsentGpu final : public gpu::Sized<Backend> {
public:
    explicit AbsentGpu(DescribedDevice device) : Sized(device.info.architecture), device_(std::move(device)) {}

    [[nodiscard]] DeviceInfo info() const override { return device_.info; }
    double measure_read_rate() override { return device_.read_rate; }

    Memory allocate(size_t) override { absent(); }
    void upload(void*, const void*, size_t) override { absent(); }
    void download(void*, const void*, size_t) override { absent(); }
    void wait() override { absent(); }
    std::shared_ptr<void> pin(std::span<std::byte>) override { absent(); }
    std::shared_ptr<void> pin_to_read(std::span<const std::byte>) override { absent(); }
    std::unique_ptr<Copier> open_copier() override { absent(); }
    void arrange(const Matrix&, std::byte*) override { absent(); }
    void restore(const Matrix&, std::byte*) override { absent(); }
    void load(std::span<const WeightLoad>, const Progress&) override { absent(); }
    void prepare(const Limits&) override { absent(); }
    void replay(int, const std::function<void()>&) override { absent(); }
    void capture(int, const std::function<void()>&) override { absent(); }
    void mark(int) override { absent(); }
    std::vector<double> marks(int) override { absent(); }
    void run_any(const AnyOperation&) override { absent(); }
    [[nodiscard]] bool captures_graphs() const override { return true; }

private:
    [[noreturn]] void absent() const {
        refuse("{} is only described by a profile, so it runs nothing", device_.info.name);
    }

    DescribedDevice device_;
};

}  // namespace

uint64_t pinnable(uint64_t free_bytes) { return free_bytes - std::min(free_bytes / 8, uint64_t{2} << 30); }

DeviceList Machine::list() const {
    if (!is_described()) return list_devices();
    DeviceList list;
    for (const DescribedDevice& device : described_) list.devices.push_back(device.info);
    if (described_.size() == 1) list.without_gpu = "the profile describes none";
    return list;
}

const DescribedDevice& Machine::find(std::string_view id) const {
    for (const DescribedDevice& device : described_)
        if (names(id, device.info)) return device;
    refuse("the profile describes no device {}", id);
}

std::unique_ptr<Backend> Machine::open(std::string_view id, int threads, std::optional<int> half) const {
    if (!is_described() || id == "cpu") return open_device(id, threads, half);
    return std::make_unique<AbsentGpu>(find(id));
}

DeviceInfo Machine::info(const Backend& device) const {
    DeviceInfo own = device.info();
    return is_described() && own.id == "cpu" ? described_.back().info : own;
}

Room Machine::room(const DeviceInfo& device) const {
    if (!device.integrated) return {device.free_bytes, device.architecture.empty()};
    const uint64_t host = pinnable((is_described() ? described_.back().info : cpu::describe()).free_bytes);
    if (device.carved_out && device.free_bytes >= host) return {device.free_bytes, false};
    return {host, true};
}

double Machine::read_rate(const std::string& id) const {
    if (is_described()) return find(id).read_rate;
    return measured_.contains(id) ? measured_[id] : read_rate(*open_device(id));
}

double Machine::read_rate(Backend& device) const {
    const std::string id = device.info().id;
    if (is_described()) return find(id).read_rate;
    // The CPU's rate depends on its threads.
    if (!measured_.contains(id) || device.is_host()) measured_[id] = device.measure_read_rate();
    return measured_[id];
}

}  // namespace tandem::hardware
