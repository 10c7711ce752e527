#include "cli/perplexity.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/json_writer.h"
#include "cli/distributions.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "tandem/engine/job.h"
#include "text/chat_format.h"

namespace tandem::cli {
namespace {

using text::Token;

constexpr int default_window = 4096;

struct Mean {
    double value, error;  // the standard error, as if the tokens were independent

    explicit Mean(const std::vector<double>& samples) {
        const auto count = double(samples.size());
        value = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
        double squares = 0;
        for (const double sample : samples) squares += (sample - value) * (sample - value);
        error = count > 1 ? std::sqrt(squares / (count - 1) / count) : 0;
    }
};

// The text is cut into windows that each start with an empty KV cache, and with one token that they do not score. That
// is BOS if the model expects it, and otherwise the token before the window.
struct Corpus {
    Token first = 0;            // BOS, or the text's first token
    std::vector<Token> tokens;  // the rest, which are all scored
    bool has_bos = false;
    int window = 0;  // the tokens that one window scores
};

Corpus corpus_of(const text::Tokenizer& tokenizer, std::string_view text, const PerplexityArguments& arguments) {
    std::vector<Token> tokens =
        tokenizer.encode(text, arguments.added_tokens ? text::AddedTokens::Recognised : text::AddedTokens::Plain);
    text::add_bos(tokens, tokenizer);
    if (tokens.size() < 2) refuse("{} holds no text to score", arguments.file);
    const auto scored = std::min<std::ptrdiff_t>(std::ssize(tokens) - 1, arguments.max_tokens.value_or(INT32_MAX));
    return {tokens.front(), {tokens.begin() + 1, tokens.begin() + 1 + scored}, tokenizer.starts_with_bos()};
}

engine::Engine plan_for(const engine::ModelFile& file, const Configuration& configuration, const Corpus& corpus) {
    engine::Options options = configuration.engine;
    if (!options.max_context) options.max_context = corpus.window;
    if (*options.max_context < corpus.window)
        refuse("--window {} is beyond --max-ctx {}", corpus.window, *options.max_context);
    return {file, options};
}

// Gives each token's negative log-likelihood.
std::vector<double> losses_of(const engine::ModelFile& file, const Configuration& configuration, const Corpus& corpus,
                              const std::function<void(std::span<const float>)>& on_logits) {
    engine::Engine engine = plan_for(file, configuration, corpus);
    HotnessOutput hotness(configuration.engine, configuration.model);
    load(engine);
    engine::Session session = engine.open_session();
    const Interruption interruption;
    ProgressBar bar("scoring");
    std::vector<double> losses;
    const auto take = [&](int /*position*/, std::span<const float> logits) {
        interruption.check();
        losses.push_back(-engine::score(logits, corpus.tokens[losses.size()], 0).log_probability);
        on_logits(logits);
        bar.show(losses.size(), corpus.tokens.size());
    };
    while (losses.size() < corpus.tokens.size()) {
        const std::span rest = std::span(corpus.tokens).subspan(losses.size());
        std::vector<Token> input{corpus.has_bos || losses.empty() ? corpus.first : corpus.tokens[losses.size() - 1]};
        std::copy_n(rest.begin(), std::min<size_t>(corpus.window, rest.size()) - 1, std::back_inserter(input));
        session.prefill(input, {.on_logits = take});
    }
    hotness.finish(engine);
    return losses;
}

struct Figures {
    JsonObject json;
    std::string text;

    void add_perplexity(const std::string& key, std::string_view label, const std::vector<double>& losses) {
        const Mean loss(losses);
        const double value = std::exp(loss.value);
        json.add(key, value).add(key + "_error", value * loss.error);
        text += fmt::format("{:<22}{:.5f} ± {:.5f}\n", label, value, value * loss.error);
    }
    void add_differences(std::vector<double> divergences, int agreed) {
        std::ranges::sort(divergences);
        const Mean mean(divergences);
        const double high = divergences[divergences.size() * 99 / 100], share = agreed / double(divergences.size());
        json.add("kl_divergence", mean.value).add("kl_divergence_error", mean.error);
        json.add("kl_divergence_p99", high).add("kl_divergence_max", divergences.back()).add("top1_agreement", share);
        text += fmt::format("{:<22}{:.3g} ± {:.2g}; 99th percentile {:.3g}, largest {:.3g}\n", "KL divergence",
                            mean.value, mean.error, high, divergences.back());
        text += fmt::format("{:<22}{:.2f}%\n", "top-1 agreement", 100 * share);
    }
};

}  // namespace

void perplexity(const PerplexityArguments& arguments) {
    const engine::ModelFile file(arguments.measured.model);
    const engine::ModelFile baseline_file = arguments.baseline ? engine::ModelFile(arguments.baseline->model) : file;
    const int context = std::min(file.max_context(), baseline_file.max_context());
    if (arguments.window > context)
        refuse("--window {} is beyond the model's context of {}", *arguments.window, context);

    const std::string text = read_text_file(arguments.file);
    Corpus corpus = corpus_of(file.make_tokenizer(), text, arguments);
    warn_unless_utf8(text, input_name(arguments.file));
    const int usual = std::min({default_window, context, arguments.measured.engine.max_context.value_or(context)});
    corpus.window = std::min(arguments.window.value_or(usual), int(corpus.tokens.size()));

    Figures figures;
    figures.json.add("tokens", corpus.tokens.size()).add("window", corpus.window).add("synthetic", file.synthetic());
    figures.text = fmt::format("{:<22}{}, in windows of {}\n", "tokens", corpus.tokens.size(), corpus.window);
    if (!arguments.baseline) {
        figures.add_perplexity("perplexity", "perplexity", losses_of(file, arguments.measured, corpus, [](auto) {}));
    } else {
        if (baseline_file.vocabulary() != file.vocabulary() ||
            corpus_of(baseline_file.make_tokenizer(), text, arguments).tokens != corpus.tokens)
            refuse("the two models have different tokenizers, so their predictions cannot be compared");
        (void)plan_for(file, arguments.measured, corpus);  // refuses now what would fail after the first run
        Distributions kept(file.vocabulary(), corpus.tokens.size());
        const std::vector<double> baseline_losses =
            losses_of(baseline_file, *arguments.baseline, corpus, [&](auto logits) { kept.append(logits); });
        std::vector<double> divergences;
        int agreed = 0;
        const auto compare = [&](std::span<const float> logits) {
            const Distributions::Difference difference = kept.compare_next(logits);
            divergences.push_back(difference.divergence);
            agreed += int(difference.same_best);
        };
        figures.add_perplexity("perplexity", "perplexity", losses_of(file, arguments.measured, corpus, compare));
        figures.add_perplexity("baseline_perplexity", "baseline perplexity", baseline_losses);
        figures.add_differences(std::move(divergences), agreed);
    }
    if (file.synthetic()) log("this model's weights are random, so its perplexity means nothing");
    print(arguments.json ? figures.json.text() + "\n" : figures.text);
}

}  // namespace tandem::cli
