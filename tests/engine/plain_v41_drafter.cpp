#include "engine/plain_v41_drafter.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "formats/quant/dequantise.h"

namespace tandem::test {
namespace plain {

using Values = std::vector<double>;
using Streams = std::array<Values, 4>;

constexpr size_t head = 512, block = 5;

double dot(std::span<const double> a, const auto& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }
double logistic(double x) { return 1 / (1 + std::exp(-x)); }

void add(Values& sum, double weight, const Values& x) {
    sum.resize(x.size());
    for (size_t i = 0; i < x.size(); ++i) sum[i] += weight * x[i];
}

Values side_by_side(Values first, const Values& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Values normed(Values x, std::span<const float> weight = {}) {
    const double rms = std::sqrt(dot(x, x) / double(x.size()) + 1e-20);
    for (size_t i = 0; i < x.size(); ++i) x[i] *= (weight.empty() ? 1 : weight[i]) / rms;
    return x;
}

Values rotated(Values x, double position) {
    for (size_t pair = 0; pair < 32; ++pair) {
        const double angle = position * std::pow(10000.0, -double(pair) / 32);
        double &a = x[head - 64 + 2 * pair], &b = x[head - 63 + 2 * pair];
        std::tie(a, b) =
            std::pair(a * std::cos(angle) - b * std::sin(angle), a * std::sin(angle) + b * std::cos(angle));
    }
    return x;
}

class Drafter {
public:
    Drafter(const gguf::Container& target, const gguf::Container& drafter, bool rounds)
        : rounds_(rounds),
          window_(size_t(target.metadata.integer("deepseek41.attention.sliding_window").value_or(0))),
          groups_(size_t(target.metadata.integer("deepseek41.attention.output_group_count").value_or(0))),
          mask_(size_t(drafter.metadata.integer("tokenizer.ggml.mask_token_id").value_or(0))) {
        for (const gguf::Tensor& tensor : drafter.tensors) weights_[tensor.name] = quant::dequantise(tensor);
        for (const char* name : {"token_embd.weight", "output.weight"})
            weights_[name] = quant::dequantise(*target.find(name));
    }

    PlainDraft draft(const std::vector<Values>& taps, int32_t anchor) {
        const size_t width = of("output_norm").size();
        for (size_t j = 0; j < block; ++j) {
            streams_[j].fill(row("token_embd", j == 0 ? anchor : mask_, width));
            pre_[j] = {1, 0, 0, 0};
        }
        for (int layer = 0; layer < 3; ++layer) {
            const std::string prefix = fmt::format("blk.{}.", layer);
            sublayer(prefix, "attn", [&](const std::vector<Values>& inputs) { return attend(prefix, taps, inputs); });
            sublayer(prefix, "ffn", [&](std::vector<Values> inputs) {
                for (Values& input : inputs) input = experts(prefix, input);
                return inputs;
            });
        }
        PlainDraft result;
        for (size_t j = 0; j < block; ++j) {
            const Values hidden = collapsed(j), markov = row("markov_w1", j == 0 ? anchor : result.tokens.back(), 256);
            Values logits = times("output", normed(hidden, of("output_norm")));
            add(logits, 1, times("markov_w2", markov));
            result.tokens.push_back(int32_t(std::ranges::max_element(logits) - logits.begin()));
            result.logits.emplace_back(logits.begin(), logits.end());
            result.confidences.push_back(float(logistic(times("conf_proj", side_by_side(hidden, markov))[0])));
        }
        return result;
    }

private:
    [[nodiscard]] std::span<const float> of(const std::string& name) const { return weights_.at(name + ".weight"); }
    [[nodiscard]] Values row(const std::string& name, size_t index, size_t width) const {
        const auto values = of(name).subspan(index * width, width);
        return {values.begin(), values.end()};
    }
    // Multiplies by one of `parts` equal sets of the matrix's rows.
    [[nodiscard]] Values times(const std::string& name, std::span<const double> x, size_t part = 0,
                               size_t parts = 1) const {
        const std::span<const float> matrix = of(name);
        Values y(matrix.size() / parts / x.size());
        for (size_t i = 0; i < y.size(); ++i) y[i] = dot(x, matrix.subspan((part * y.size() + i) * x.size()));
        return y;
    }

    [[nodiscard]] Values fp8(Values x) const {
        for (size_t first = 0; rounds_ && first < x.size(); first += 32) {
            const std::span some = std::span(x).subspan(first, 32);
            double largest = 1e-4;
            for (const double value : some) largest = std::max(largest, std::abs(value));
            const double scale = std::exp2(std::ceil(std::log2(largest / 448)));
            for (double& value : some) {
                const double step = scale * std::exp2(std::ilogb(std::max(std::abs(value) / scale, 0x1p-6)) - 3);
                value = std::nearbyint(value / step) * step;
            }
        }
        return x;
    }

    [[nodiscard]] Values collapsed(size_t j) const {
        Values sum;
        for (size_t i = 0; i < 4; ++i) add(sum, pre_[j][i], streams_[j][i]);
        return sum;
    }

    // Sinkhorn on a 4 × 4 matrix of logits.
    static void balance(std::span<double> c) {
        const auto divide = [&](size_t between, size_t within, double epsilon) {
            for (size_t line = 0; line < 4; ++line) {
                double sum = epsilon;
                for (size_t k = 0; k < 4; ++k) sum += c[line * between + k * within];
                for (size_t k = 0; k < 4; ++k) c[line * between + k * within] /= sum;
            }
        };
        for (double& value : c) value = std::exp(value);
        divide(4, 1, 0);
        for (double& value : c) value += 1e-6;
        for (int round = 0; round < 20; ++round) {
            if (round > 0) divide(4, 1, 1e-6);
            divide(1, 4, 1e-6);
        }
    }

    void sublayer(const std::string& prefix, const std::string& site, const auto& compute) {
        std::vector<Values> inputs;
        for (size_t j = 0; j < block; ++j) inputs.push_back(normed(collapsed(j), of(prefix + site + "_norm")));
        const std::vector<Values> outputs = compute(inputs);
        const std::string mix = prefix + "hc_" + site;
        for (size_t j = 0; j < block; ++j) {
            Values z = times(mix + "_fn",
                             normed(std::accumulate(streams_[j].begin(), streams_[j].end(), Values(), side_by_side)));
            for (size_t k = 0; k < z.size(); ++k)
                z[k] = z[k] * of(mix + "_scale")[std::min<size_t>(k / 4, 2)] + of(mix + "_base")[k];
            balance(std::span(z).subspan(8));
            Streams next;
            for (size_t to = 0; to < 4; ++to) {
                add(next[to], 2 * logistic(z[4 + to]), outputs[j]);
                for (size_t from = 0; from < 4; ++from) add(next[to], z[8 + 4 * from + to], streams_[j][from]);
                pre_[j][to] = logistic(z[to]) + 1e-6;
            }
            streams_[j] = next;
        }
    }

    [[nodiscard]] std::vector<Values> attend(const std::string& prefix, const std::vector<Values>& taps,
                                             const std::vector<Values>& inputs) const {
        std::vector<Values> keys, outputs;
        for (size_t p = taps.size() - std::min(taps.size(), window_); p < taps.size() + block; ++p) {
            const Values input =
                p < taps.size() ? normed(times("fc", taps[p]), of("enc.output_norm")) : inputs[p - taps.size()];
            keys.push_back(
                fp8(rotated(normed(times(prefix + "attn_kv", input), of(prefix + "attn_kv_a_norm")), double(p))));
        }
        const std::span<const float> sinks = of(prefix + "attn_sinks");
        for (size_t j = 0; j < block; ++j) {
            const auto position = double(taps.size() + j);
            const Values latent = normed(times(prefix + "attn_q_a", inputs[j]), of(prefix + "attn_q_a_norm"));
            std::vector<Values> of_group(groups_);
            for (size_t h = 0; h < sinks.size(); ++h) {
                const Values query = rotated(times(prefix + "attn_q_b", latent, h, sinks.size()), position);
                double total = std::exp(double(sinks[h]));
                for (const Values& key : keys) total += std::exp(dot(query, key) / std::sqrt(head));
                Values sum;
                for (const Values& key : keys) add(sum, std::exp(dot(query, key) / std::sqrt(head)) / total, key);
                Values& group = of_group[h * groups_ / sinks.size()];
                group = side_by_side(group, fp8(rotated(sum, -position)));
            }
            Values low_rank;
            for (size_t g = 0; g < groups_; ++g)
                low_rank = side_by_side(low_rank, times(prefix + "attn_output_a", of_group[g], g, groups_));
            outputs.push_back(times(prefix + "attn_output_b", low_rank));
        }
        return outputs;
    }

    [[nodiscard]] Values experts(const std::string& prefix, const Values& input) const {
        const auto mlp = [&](const char* kind, size_t expert, size_t count) {
            Values hidden = times(prefix + "ffn_gate_" + kind, input, expert, count);
            const Values up = times(prefix + "ffn_up_" + kind, input, expert, count);
            for (size_t i = 0; i < up.size(); ++i) {
                const double gate = std::min(hidden[i], 10.0);
                hidden[i] = gate * logistic(gate) * std::clamp(up[i], -10.0, 10.0);
            }
            return times(prefix + "ffn_down_" + kind, hidden, expert, count);
        };
        Values scores = times(prefix + "ffn_gate_inp", input);
        for (double& score : scores) score = std::sqrt(std::log1p(std::exp(score)));
        std::vector<size_t> best(scores.size());
        std::iota(best.begin(), best.end(), 0);
        std::ranges::sort(best, std::greater(),
                          [&](size_t e) { return scores[e] + weights_.at(prefix + "exp_probs_b.bias")[e]; });
        best.resize(3);
        Values sum = mlp("shexp", 0, 1);
        for (const size_t e : best)
            add(sum, 1.5 * scores[e] / (scores[best[0]] + scores[best[1]] + scores[best[2]]),
                mlp("exps", e, scores.size()));
        return sum;
    }

    bool rounds_;
    size_t window_, groups_, mask_;
    std::map<std::string, std::vector<float>> weights_;
    std::array<Streams, block> streams_;
    std::array<std::array<double, 4>, block> pre_{};
};

}  // namespace plain

PlainDraft plain_v41_draft(const gguf::Container& target, const gguf::Container& drafter,
                           const std::vector<std::vector<double>>& taps, int32_t anchor, bool rounds) {
    return plain::Drafter(target, drafter, rounds).draft(taps, anchor);
}

}  // namespace tandem::test
