// DSpark around the forward pass. The drafter's whole state is one key in each of its layers for each recent position,
// made from the target's taps. Keys of rejected rows land in the rings' slack, so it needs no rollback.
#include "models/deepseek4/forward.h"
#include "ops/deepseek/operations.h"

namespace tandem::models {

using namespace ops;
using namespace ops::deepseek;

void Forward::extend_drafter(const Rows& tapped) const {
    const DraftWorkspace& draft = work.draft;
    const float epsilon = config.norm_epsilon;
    const Product projection{weights.drafter.projection, draft.context};
    ops.run(Quantise{tapped.count, draft.taps, nullptr, epsilon, draft.taps_input});
    ops.run(Multiply{tapped.count, draft.taps_input, {&projection, 1}});
    ops.run(Quantise{tapped.count, draft.context, weights.drafter.context_norm, epsilon, draft.context_input});

    const size_t first = config.target_layers(), count = config.drafter->layers;
    Product keys[max_products];
    for (size_t i = 0; i < count; ++i)
        keys[i] = {weights.layers[first + i].kv,
                   {draft.projected_keys.data + i * head_width, draft.projected_keys.stride}};
    ops.run(Multiply{tapped.count, draft.context_input, {keys, count}});
    AppendKv remember{tapped, {}};
    for (size_t i = 0; i < count; ++i) {
        const LayerWeights& w = weights.layers[first + i];
        RingBuffer& window = remember.recent[i] = state.layers[first + i].window;
        window.fresh = draft.keys + i * draft.tapped_rows * window.entry_bytes;
        ops.run(StoreKeys{tapped, keys[i].out, w.kv_norm, window, {}, {}, w.frequencies, epsilon});
    }
    ops.run(remember);
}

void Forward::draft() const {
    const DraftWorkspace& draft = work.draft;
    const DrafterWeights& heads = weights.drafter;
    const int block = config.drafter->block;
    int32_t* chain = work.tokens->chain;
    const auto multiply_by = [&](const Matrix& matrix, int count, const Activations& input, FloatRows out) {
        const Product product{matrix, out};
        ops.run(Multiply{count, input, {&product, 1}});
    };
    const auto row_of = [](FloatRows all, int row, int column = 0) {
        return FloatRows{all.data + size_t(row) * all.stride + column, all.stride};
    };

    ops.run(Accept{rows, work.tokens->drawn, config.drafter->mask_token, block, draft.rows, chain});
    Forward pass = *this;
    pass.rows = {draft.rows, block, rows.context + block};
    pass.embed(config.target_layers());
    for (size_t layer = config.target_layers(); layer < config.layers.size(); ++layer) pass.run_layer(layer);
    multiply_by(heads.output, block, draft.head_input, draft.logits);

    // Each draft is drawn with the noise that the target will use at its position, so they agree as often as they can.
    for (int j = 0; j < block; ++j) {
        const FloatRows markov_row = row_of(draft.features, j, config.width), added = row_of(draft.markov_logits, j);
        ops.run(LookUp{heads.markov_table, chain + j, markov_row.data});
        ops.run(Quantise{1, markov_row, nullptr, 0, draft.markov_input});
        multiply_by(heads.markov_output, 1, draft.markov_input, added);
        ops.run(Sample{{draft.rows + j, 1, pass.rows.context},
                       row_of(draft.logits, j),
                       config.vocabulary,
                       work.sampling + max_decode_rows,
                       chain + j + 1,
                       added.data});
    }
    if (heads.confidence.outputs == 0) return;
    ops.run(Quantise{block, draft.features, nullptr, 0, draft.confidence_input});
    multiply_by(heads.confidence, block, draft.confidence_input, {work.tokens->confidences[0], 4});
}

}  // namespace tandem::models
