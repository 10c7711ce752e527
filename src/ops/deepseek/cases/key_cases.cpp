// The cases of the operations that store keys, with the append_kv that follows them.
#include <fmt/core.h>

#include "ops/deepseek/cases/cases.h"
#include "ops/deepseek/cases/keys.h"
#include "ops/deepseek/key_bytes.h"

namespace tandem::selftest {
namespace {

using namespace ops;
using namespace ops::deepseek;

// The sizes of a compressor, with its ring and its rows at the given offsets.
Compressor lay_out(int ratio, int width, int key_bytes, size_t& ring_end, size_t& page_end) {
    if (ratio == 0) return {};
    const int entry_bytes = (ratio == 4 ? 4 : 2) * width * int(sizeof(float));
    const Compressor compressor{
        {nullptr, ring_end, entry_bytes, ratio == 4 ? 11 : 135}, nullptr, nullptr, {page_end, key_bytes, ratio}};
    ring_end += size_t(entry_bytes) * compressor.projections.slots;
    page_end += round_up<size_t>(size_t(key_bytes) * (page_tokens / ratio), 256);
    return compressor;
}

void fill(Compressor& compressor, int width, Stage& stage, const Sequences& sequences, Random& random) {
    const int ratio = compressor.out.ratio;
    if (ratio == 0) return;
    RingBuffer& projections = compressor.projections;
    const size_t entry_floats = projections.entry_bytes / sizeof(float);
    for (const Row& start : sequences.starts())
        for (int position = std::max(0, start.position - projections.slots); position < start.position; ++position)
            std::memcpy(projections.ring_entry(start, position), random.activations(entry_floats, 2).data(),
                        projections.entry_bytes);
    projections.fresh =
        reinterpret_cast<std::byte*>(stage.put(random.activations(sequences.rows.size() * entry_floats, 2)));
    compressor.position_bias = stage.put(random.normals(ratio * entry_floats / 2));
    compressor.norm = stage.put(random.normals(width, 0.3F, 1));
}

// For each row, the compressed key that it completes, or zeros.
Plane read_compressed(const char* name, const Compressed& out, int width, std::span<const Row> rows,
                      Sequences::Snapshot& state) {
    const auto read = width == head_width ? read_key : read_index_key;
    Plane plane{name, size_t(width), {}};
    for (const Row& row : rows) {
        const bool closes = (row.position + 1) % out.ratio == 0;
        const Floats key =
            closes ? read(state.take(out.entry(row, row.position / out.ratio), out.entry_bytes)) : Floats(width);
        plane.values.insert(plane.values.end(), key.begin(), key.end());
    }
    return plane;
}

void read_keys(const StoreKeys& op, Backend& device, const Sequences& sequences, int rows, Result& result) {
    Plane window{"window keys", head_width, {}};
    std::vector<std::byte> fresh(size_t(rows) * op.window.entry_bytes);
    device.download(fresh.data(), op.window.fresh, fresh.size());
    for (size_t at = 0; at < fresh.size(); at += op.window.entry_bytes) {
        const Floats key = read_key(std::span(fresh).subspan(at, op.window.entry_bytes));
        window.values.insert(window.values.end(), key.begin(), key.end());
    }
    // This replaces the plane of raw bytes, which the reference does not share.
    result.planes = {window};

    Sequences::Snapshot state(sequences);
    const auto step = std::span(sequences.rows).first(rows);
    if (op.attention.out.ratio != 0)
        result.planes.push_back(read_compressed("compressed keys", op.attention.out, head_width, step, state));
    if (op.indexer.out.ratio != 0)
        result.planes.push_back(read_compressed("index keys", op.indexer.out, index_width, step, state));
    for (const Row& start : sequences.starts())
        for (const RingBuffer& ring : {op.attention.projections, op.indexer.projections})
            if (ring.slots > 0) state.take(ring.ring_entry(start, 0), size_t(ring.slots) * ring.entry_bytes);
    state.expect_rest_unchanged(result);
}

Call set_up_store(Stage& stage, const StoreShape& shape) {
    Backend& device = stage.device;
    size_t ring_end = Sequences::first_offset;
    size_t page_end = Sequences::first_offset;
    const int key_bytes = window_key_bytes(device, shape.version);
    StoreKeys whole{};
    whole.version = shape.version;
    whole.attention = lay_out(shape.ratio, head_width, key_bytes, ring_end, page_end);
    whole.indexer =
        lay_out(shape.ratio == 4 ? 4 : 0, index_width, ops::deepseek::index_key_bytes(device), ring_end, page_end);
    const Sequences& sequences = Sequences::on(stage, shape.step, {ring_end, page_end});

    Random random(shape.ratio + sequences.rows.size());
    fill(whole.attention, head_width, stage, sequences, random);
    fill(whole.indexer, index_width, stage, sequences, random);
    whole.projected = stage.put_rows(random.activations(sequences.rows.size() * head_width), head_width);
    // One block is so small that its FP8 scale is at the floor.
    Floats norm = random.normals(head_width, 0.3F, 1);
    for (float& weight : std::span(norm).subspan(64, 64)) weight *= 1e-6F;
    whole.norm = stage.put(norm);
    whole.window = {reinterpret_cast<std::byte*>(stage.output<uint8_t>("key bytes", key_bytes)), 0, key_bytes, 128};
    whole.frequencies = stage.put(rope_frequencies(rotated_width));
    whole.epsilon = 0.05F;

    stage.after_run([whole, &device, &sequences](Batching batching, Result& result) {
        read_keys(whole, device, sequences, batching.rows, result);
    });
    return [whole, &device, &sequences](Slice slice) {
        StoreKeys op = whole;
        op.rows = sequences.on_device(slice);
        op.projected = slice.of(op.projected);
        for (RingBuffer* ring : {&op.window, &op.attention.projections, &op.indexer.projections})
            ring->fresh = slice.of(ring->fresh, ring->entry_bytes);
        device.run(op);
        device.run(AppendKv{op.rows, {op.attention.projections, op.indexer.projections, {}}});
    };
}

Call set_up_pool(Stage& stage, int ratio, const Step& step) {
    Backend& device = stage.device;
    const int entry_floats = ratio * head_width;
    RingBuffer projections{nullptr, Sequences::first_offset, entry_floats * int(sizeof(float)), ratio == 2 ? 9 : 0};
    const Compressed keys{Sequences::first_offset, compressed_key_bytes(device, Version::V41), ratio};
    const Compressed index_keys{keys.page_offset + size_t(keys.entry_bytes) * page_tokens, index_key_bytes(device),
                                ratio};
    const Sequences& sequences = Sequences::on(stage, step,
                                               {size_t(projections.slots) * projections.entry_bytes,
                                                size_t(keys.entry_bytes + index_keys.entry_bytes) * page_tokens});
    const size_t rows = sequences.rows.size();

    Random random(ratio + rows);
    for (const Row& start : sequences.starts())
        if (ratio == 2 && start.position > 0)
            std::memcpy(projections.ring_entry(start, start.position - 1), random.activations(entry_floats, 2).data(),
                        projections.entry_bytes);
    projections.fresh = reinterpret_cast<std::byte*>(stage.put(random.activations(rows * entry_floats, 2)));
    // One block is so small that its scale is at the floor.
    Floats norm = random.normals(head_width, 0.3F, 1);
    for (float& weight : std::span(norm).subspan(64, nv4_block)) weight *= 1e-3F;
    const uint64_t* frequencies = stage.put(rope_frequencies(rotated_width));
    const PoolRows pool{
        {}, projections, stage.put(norm), frequencies, 0.05F, keys, stage.output_activations(head_width)};
    const StoreIndexKeys index{{},
                               stage.put_rows(random.activations(rows * index_width), index_width),
                               stage.put(random.normals(index_width, 0.3F, 1)),
                               frequencies,
                               0.05F,
                               index_keys};

    stage.after_run([=, &sequences](Batching batching, Result& result) {
        Sequences::Snapshot state(sequences);
        const auto done = std::span(sequences.rows).first(batching.rows);
        result.planes.push_back(read_compressed("compressed rows", keys, head_width, done, state));
        result.planes.push_back(read_compressed("index keys", index_keys, index_width, done, state));
        for (const Row& start : sequences.starts())
            if (ratio == 2)
                state.take(projections.ring_entry(start, 0), size_t(projections.slots) * projections.entry_bytes);
        state.expect_rest_unchanged(result);
    });
    return [=, &device, &sequences](Slice slice) {
        PoolRows pool_part = pool;
        StoreIndexKeys index_part = index;
        pool_part.rows = index_part.rows = sequences.on_device(slice);
        pool_part.projections.fresh = projections.fresh_entry(slice.first);
        pool_part.latent = slice.of(pool.latent);
        index_part.projected = slice.of(index.projected);
        device.run(pool_part);
        device.run(index_part);
        device.run(AppendKv{pool_part.rows, {pool_part.projections, {}, {}}});
    };
}

}  // namespace

Case pool_case(int ratio, const Step& step) {
    return {fmt::format("pool_rows and store_index_keys, ratio {}, {}", ratio, describe(step)), row_count(step),
            [=](Stage& stage) { return set_up_pool(stage, ratio, step); }};
}

Case store_case(const StoreShape& shape) {
    return {fmt::format("store_keys, ratio {}, {}", shape.ratio, describe(shape.step)), row_count(shape.step),
            [shape](Stage& stage) { return set_up_store(stage, shape); }};
}

}  // namespace tandem::selftest
