#include "ops/backends/devices/machine.h"

#include <cmath>

#include "base/error.h"
#include "ops/backends/cpu/cpu.h"
#include "ops/backends/gpu/sizes.h"

namespace tandem::ops {
namespace {

class DescribedGpu final : public gpu::Sized<DeviceSpec> {
public:
    explicit DescribedGpu(DeviceInfo info) : Sized(info.architecture), info_(std::move(info)) {}

    [[nodiscard]] DeviceInfo info() const override { return info_; }

private:
    DeviceInfo info_;
};

}  // namespace

DeviceHandle::DeviceHandle(const DescribedDevice& gpu)
    : spec_(std::make_shared<DescribedGpu>(gpu.info)), described_read_rate_(gpu.read_rate) {}

const std::shared_ptr<Backend>& DeviceHandle::backend() const {
    if (!is_open()) refuse("{} is only described by a profile, so it runs nothing", spec_->info().name);
    return backend_;
}

double DeviceHandle::measure_read_rate() const {
    return is_open() ? backend_->measure_read_rate() : described_read_rate_;
}

bool has_devices_of(std::vector<DeviceInfo> present, std::span<const DescribedDevice> described) {
    for (const DescribedDevice& device : described) {
        const DeviceInfo& wanted = device.info;
        if (wanted.id == "cpu") continue;
        // An integrated GPU's pool is a setting of the machine.
        const auto found = std::ranges::find_if(present, [&](const DeviceInfo& here) {
            return here.architecture == wanted.architecture &&
                   (wanted.integrated || std::abs(double(here.total_bytes) / double(wanted.total_bytes) - 1) < 0.1);
        });
        if (found == present.end()) return false;
        present.erase(found);
    }
    return true;
}

uint64_t pinnable(uint64_t free_bytes) { return free_bytes - std::min(free_bytes / 8, uint64_t{2} << 30); }

DeviceList Machine::list(const GpuFilter& wanted) const {
    DeviceList list = is_described() ? DeviceList() : list_devices(wanted, modules_);
    skipped_.insert(list.skipped.begin(), list.skipped.end());
    for (const DescribedDevice& device : described_)
        if (device.info.id == "cpu" || !wanted || wanted(device.info)) list.devices.push_back(device.info);
    if (described_.size() == 1) list.without_gpu = "the profile describes none";
    return list;
}

const DescribedDevice& Machine::find(std::string_view id) const {
    for (const DescribedDevice& device : described_)
        if (names(id, device.info)) return device;
    refuse("the profile describes no device {}", id);
}

DeviceHandle Machine::open(std::string_view id, int threads, device::cpu::CoreShare share) const {
    if (id == "cpu") return DeviceHandle(open_device(id, threads, share));
    return is_described() ? DeviceHandle(find(id)) : DeviceHandle(open_gpu(id, options_, modules_));
}

DeviceInfo Machine::info(const DeviceSpec& device) const {
    DeviceInfo own = device.info();
    return is_described() && own.id == "cpu" ? described_.back().info : own;
}

DeviceInfo Machine::host() const { return is_described() ? described_.back().info : cpu::describe(); }

Room Machine::room(const DeviceInfo& device) const {
    if (!device.integrated) return {device.free_bytes, device.architecture.empty()};
    const uint64_t host = pinnable(this->host().free_bytes);
    if (device.carved_out && device.free_bytes >= host) return {device.free_bytes, false};
    return {host, true};
}

double Machine::read_rate(const std::string& id) const {
    if (is_described()) return find(id).read_rate;
    if (!measured_.contains(id)) measured_[id] = read_rate_of(id, modules_);
    return measured_[id];
}

double Machine::read_rate(const DeviceHandle& device) const {
    const std::string id = device.spec().info().id;
    if (is_described()) return find(id).read_rate;
    // The CPU's rate depends on its threads.
    if (!measured_.contains(id) || device.spec().is_host()) measured_[id] = device.measure_read_rate();
    return measured_[id];
}

}  // namespace tandem::ops
