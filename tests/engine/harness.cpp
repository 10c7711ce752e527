#include "engine/harness.h"

#include <cmath>
#include <limits>
#include <random>

#include "ops/backends/devices/devices.h"

namespace tandem::test {

std::string why_absent(const std::string& device) {
    if (device == "cpu") return "";
    static const ops::DeviceList list = ops::list_devices();
    return list.devices.front().id.starts_with("cuda") ? "" : "needs a CUDA GPU: " + list.without_gpu;
}

std::string device_label(const std::string& device) { return device == "cpu" ? "Cpu" : "Cuda"; }

void DeviceTest::SetUp() {
    if (const std::string reason = why_absent(device()); !reason.empty()) GTEST_SKIP() << reason;
}

Tokens random_tokens(int count, uint64_t seed, int vocabulary) {
    std::mt19937_64 random(seed);
    Tokens tokens(count);
    for (engine::Token& token : tokens) token = engine::Token(random() % vocabulary);
    return tokens;
}

engine::Engine load_engine(const models::SyntheticOptions& model, const engine::Options& options) {
    engine::Engine engine(engine::ModelFile(models::make_synthetic(model)), options);
    engine.load();
    return engine;
}

engine::LogitsCallback collect_into(std::vector<float>& all) {
    return [&all](int /*position*/, std::span<const float> row) { all.insert(all.end(), row.begin(), row.end()); };
}

double relative_error(std::span<const float> got, std::span<const float> want) {
    double difference = 0, size = 0;
    for (size_t i = 0; i < want.size(); ++i) {
        difference += (double(got[i]) - want[i]) * (double(got[i]) - want[i]);
        size += double(want[i]) * want[i];
    }
    const double error = std::sqrt(difference / size);
    return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
}

}  // namespace tandem::test
