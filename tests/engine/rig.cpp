#include "engine/rig.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "models/registry.h"

namespace tandem::test {
namespace {

std::optional<models::OtherOwners> holding(std::optional<models::OtherOwners> others,
                                           std::shared_ptr<const void> file) {
    if (others) others->file = std::move(file);
    return others;
}

}  // namespace

models::OtherOwners other_owners(std::vector<experts::Share> shares, const Split& split) {
    size_t dealt = 0;
    for (size_t layer = 0; layer < split.hot.size(); ++layer) {
        for (experts::Share& share : shares) share.experts.emplace_back();
        for (int expert = 0; expert < std::ssize(split.prior.counts[layer]); ++expert)
            if (std::ranges::count(split.hot[layer], expert) == 0)
                shares[dealt++ % shares.size()].experts[layer].push_back(expert);
    }
    return {{split.hot, std::move(shares), split.transit_slots, split.adaptive, split.prior, split.timeout,
             split.fetch_quota}};
}

models::OtherOwners second_owner(std::shared_ptr<ops::Backend> backend, const Split& split) {
    return other_owners({{.name = "the second owner", .backend = std::move(backend), .holds = split.holds}}, split);
}

Outcome in_every_way(Rig& rig, const Tokens& tokens, int row_stride) {
    Track track = rig.start();
    rig.prefill({&track}, {next_tokens(track, tokens, 3)});
    for (int rows = 1; rows <= kv::rollback_slack; rows += row_stride)
        rig.decode({&track}, {next_tokens(track, tokens, rows)});
    rig.prefill({&track}, {next_tokens(track, tokens, int(tokens.size()))});
    return Rig::finish(std::move(track));
}

ops::FetchQuota fetching_one_in(int lacking) {
    ops::FetchQuota quota;
    for (int count = 0; count <= ops::max_dispatched_routes; ++count)
        quota.by_lacking[count] = uint8_t(std::min(count / lacking, ops::max_fetched));
    return quota;
}

std::span<const int32_t> next_tokens(const Track& track, std::span<const int32_t> tokens, int count) {
    const std::span<const int32_t> rest = tokens.subspan(track.sequence->length());
    return rest.first(std::min<size_t>(count, rest.size()));
}

Rig::Rig(const models::SyntheticOptions& options, std::unique_ptr<ops::Backend> backend,
         const models::Capacity& capacity, std::optional<models::OtherOwners> others, bool with_drafter)
    : container_(std::make_shared<gguf::Container>(models::make_synthetic(options))),
      drafter_(with_drafter ? models::family_of(*container_).make_synthetic_drafter(*container_) : gguf::Container()),
      architecture_(models::open_architecture(*container_, {with_drafter ? &drafter_ : nullptr})),
      vocabulary_(architecture_->dimensions().vocabulary),
      backend_(std::move(backend)),
      model_(*architecture_, *backend_, capacity, {}, holding(std::move(others), container_)),
      runner_(model_),
      context_(capacity.context) {}

Track Rig::start() {
    const kv::StateSpec& spec = model_.pool().spec();
    Track track{model_.new_sequence()};
    std::vector<ops::Row> rows;
    track.sequence->extend(Tokens(context_), rows);
    std::vector<std::byte*> pages(divide_up(context_, ops::page_tokens));
    backend_->download(pages.data(), rows.front().pages, pages.size() * sizeof(std::byte*));
    const std::vector<std::byte> not_numbers(std::max(spec.ring_bytes(), spec.page_bytes()), std::byte{0xff});
    if (spec.ring_bytes() > 0) backend_->upload(rows.front().rings, not_numbers.data(), spec.ring_bytes());
    for (std::byte* page : pages) backend_->upload(page, not_numbers.data(), spec.page_bytes());
    track.sequence->truncate(0);
    return track;
}

std::vector<engine::RunResult> Rig::step(const std::vector<Track*>& tracks, std::vector<engine::Run> runs) {
    for (size_t i = 0; i < tracks.size(); ++i) {
        runs[i].sequence = tracks[i]->sequence.get();
        if (runs[i].kind != engine::Run::Kind::Decode) runs[i].on_logits = collect_into(tracks[i]->logits);
    }
    std::vector<engine::RunResult> results = runner_.run(runs);
    for (size_t i = 0; i < tracks.size(); ++i)
        for (int row = 0; row < runs[i].samples() && runs[i].kind == engine::Run::Kind::Decode; ++row)
            collect_into(tracks[i]->logits)(0, runner_.read_logits(results[i].first_sample + row));
    return results;
}

void Rig::decode(const std::vector<Track*>& tracks, const std::vector<std::span<const int32_t>>& tokens, bool drafts) {
    std::vector<engine::Run> runs;
    for (const std::span<const int32_t> own : tokens) runs.push_back({.tokens = own, .drafts = drafts});
    step(tracks, runs);
}

void Rig::prefill(const std::vector<Track*>& tracks, const std::vector<std::span<const int32_t>>& tokens) {
    std::vector<engine::Run> runs;
    for (const std::span<const int32_t> own : tokens) runs.push_back({.tokens = own, .kind = engine::Run::Kind::Chunk});
    step(tracks, runs);
}

void Rig::truncate(Track& track, int length) const {
    track.sequence->truncate(length);
    track.logits.resize(size_t(length) * vocabulary_);
}

Outcome Rig::finish(Track track) {
    return {track.sequence->length(), std::move(track.logits), track.sequence->live_state()};
}

Outcome Rig::decoded(std::span<const int32_t> tokens, int rows) {
    Track track = start();
    while (track.sequence->length() < std::ssize(tokens)) decode({&track}, {next_tokens(track, tokens, rows)});
    return finish(std::move(track));
}

Outcome Rig::prefilled(std::span<const int32_t> tokens, int chunk) {
    Track track = start();
    while (track.sequence->length() < std::ssize(tokens)) prefill({&track}, {next_tokens(track, tokens, chunk)});
    return finish(std::move(track));
}

std::string Rig::compare_logits(const Outcome& got, const Outcome& want) const {
    const size_t width = vocabulary_;
    std::string first;
    int differing = 0;
    for (int position = 0; position < want.length; ++position) {
        const auto a = std::span(got.logits).subspan(position * width, width);
        const auto b = std::span(want.logits).subspan(position * width, width);
        // Equal NaNs are no success.
        const double error = relative_error(a, b);
        if ((std::memcmp(a.data(), b.data(), a.size_bytes()) != 0 || error != 0) && differing++ < 4)
            first += fmt::format(" {} (error {:.2g})", position, error);
    }
    return differing == 0 ? "" : fmt::format("\nlogits differ at {} of {} positions:{}", differing, want.length, first);
}

// Walks the state in the order of Sequence::live_state.
std::string Rig::compare_state(const Outcome& got, const Outcome& want) const {
    if (got.state == want.state) return "";
    std::string report = "\nthe state differs";
    size_t offset = 0;
    int parts_shown = 0;
    for (const kv::StateSpec::Part& part : model_.pool().spec().parts()) {
        const int first = part.first_live(want.length), end = part.end_live(want.length);
        int differing = 0, first_differing = 0;
        for (int entry = first; entry < end; ++entry, offset += part.entry_bytes)
            if (std::memcmp(&got.state[offset], &want.state[offset], part.entry_bytes) != 0 && differing++ == 0)
                first_differing = entry;
        if (differing > 0 && parts_shown++ < 4)
            report += fmt::format("; layer {} {} at {} {} ({} of {})", part.layer, part.name,
                                  part.is_ring() ? "position" : "entry", first_differing, differing, end - first);
    }
    return report;
}

testing::AssertionResult Rig::identical(const Outcome& got, const Outcome& want) const {
    if (got.length != want.length || got.logits.size() != want.logits.size() || got.state.size() != want.state.size())
        return testing::AssertionFailure() << "the sizes differ, at lengths " << got.length << " and " << want.length;
    const std::string differences = compare_logits(got, want) + compare_state(got, want);
    return differences.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << differences;
}

}  // namespace tandem::test
