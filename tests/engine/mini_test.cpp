// `mini` and its drafter: against PyTorch, on held-out prompts, and with speculation.
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <map>
#include <sstream>

#include "base/program.h"
#include "engine/harness.h"
#include "engine/runner.h"
#include "models/registry.h"
#include "ops/backends/devices/devices.h"
#include "ops/backends/reference/reference.h"
#include "support/files.h"
#include "tandem/text/prompt.h"
#include "text/chat_request.h"

namespace tandem::test {
namespace {

std::filesystem::path mini_data(const char* name) { return program_folder() / "mini_data" / name; }

template <class T>
std::vector<T> values_of(const gguf::Container& file, const char* name) {
    const gguf::Tensor& tensor = *file.find(name);
    std::vector<T> values(tensor.bytes / sizeof(T));
    tensor.read(0, std::as_writable_bytes(std::span(values)));
    return values;
}

// The largest relative errors of the target's logits, of the drafter's, and of its confidences. A chain of drafts is
// compared as far as it chooses the oracle's tokens.
struct OracleErrors {
    double target = 0, drafter = 0, confidence = 0;
    int drafts = 0, same_drafts = 0;

    explicit OracleErrors(std::unique_ptr<ops::Backend> device) {
        const gguf::Container oracle = gguf::open(mini_data("oracle.gguf")), file = models::open_model("mini");
        const gguf::Container draft_file = gguf::open(installed_model("mini-draft.gguf"));
        const auto architecture = models::open_architecture(file, {&draft_file});
        const Tokens tokens = values_of<int32_t>(oracle, "tokens");
        models::Model model(*architecture, *device, {.context = int(tokens.size()), .chunk = int(tokens.size())}, {});
        const size_t width = architecture->dimensions().vocabulary;
        engine::Runner runner(model);
        // The bias makes the text's next token the sample, so the drafter continues from that.
        const auto prefill = [&](size_t length, const engine::LogitsCallback& on_logits) {
            const std::unique_ptr<kv::Sequence> sequence = model.new_sequence();
            const engine::TokenBias next{tokens[length % tokens.size()], 1e6F};
            const engine::Run run{.sequence = sequence.get(),
                                  .tokens = std::span(tokens).first(length),
                                  .kind = engine::Run::Kind::LastChunk,
                                  .sampling = {.biases = runner.store_biases(*sequence, {&next, 1})},
                                  .drafts = true,
                                  .on_logits = on_logits};
            return runner.run({&run, 1}).front().draft;
        };

        const auto logits = values_of<float>(oracle, "logits");
        std::vector<float> all;
        prefill(tokens.size(), collect_into(all));
        for (size_t i = 0; const int32_t position : values_of<int32_t>(oracle, "positions"))
            target = std::max(target, relative_error(std::span(all).subspan(position * width, width),
                                                     std::span(logits).subspan(i++ * width, width)));

        std::vector<float> row(width);
        const auto draft_logits = values_of<float>(oracle, "draft_logits");
        const auto confidences = values_of<float>(oracle, "draft_confidences");
        const Tokens draft_tokens = values_of<int32_t>(oracle, "draft_tokens");
        for (size_t first = 0; const int32_t length : values_of<int32_t>(oracle, "draft_lengths")) {
            const engine::Draft draft = prefill(length, {});
            for (size_t j = 0; j < 5; ++j) {
                const auto want = std::span(draft_logits).subspan((first + j) * width, width);
                model.network().drafter()->read_logits(*device, int(j), row);
                drafter = std::max(drafter, relative_error(row, want));
                confidence = std::max<double>(confidence, std::abs(draft.confidences[j] - confidences[first + j]));
                if (draft.tokens[j] != draft_tokens[first + j]) break;
                ++same_drafts;
            }
            drafts = int(first += 5);
        }
        fmt::print("  target {:.2g}, drafter {:.2g}, confidence {:.2g}, {} of {} drafts\n", target, drafter, confidence,
                   same_drafts, drafts);
    }
};

TEST(GoldenMini, TheReferenceMatchesPyTorch) {
    const OracleErrors errors(ops::reference::make_backend({.cache_rounding = false}));
    EXPECT_LT(errors.target, 1e-3);
    EXPECT_LT(errors.drafter, 1e-3);
    EXPECT_LT(errors.confidence, 1e-3);
    EXPECT_EQ(errors.same_drafts, errors.drafts);
}

struct MiniCase {
    std::string kind;
    text::Prompt prompt;
    std::optional<std::string> expected;
};

class LongMini : public DeviceTest {
protected:
    [[nodiscard]] engine::Engine load(const char* draft, std::optional<int> width = {}) const {
        engine::Engine engine(file, {.device = device(), .draft = draft, .draft_width = width});
        engine.load();
        return engine;
    }
    // At most `each` of each kind.
    [[nodiscard]] std::vector<MiniCase> cases(int each) const {
        std::vector<MiniCase> all;
        std::map<std::string, int> taken;
        std::istringstream lines(read_file(mini_data("prompts.jsonl")));
        for (std::string line; std::getline(lines, line);) {
            const auto entry = nlohmann::ordered_json::parse(line);
            if (taken[entry["kind"]]++ >= each) continue;
            const text::Conversation request =
                text::read_chat_request(parse_json(entry["request"].dump()), tokenizer.chat_format());
            all.push_back({entry["kind"], text::render_prompt(tokenizer, request, file.checkpoint()),
                           entry["expected"].is_null() ? std::nullopt : std::optional<std::string>(entry["expected"])});
        }
        return all;
    }
    void expect_drafters_change_no_text(int each) const {
        engine::Engine plain = load("none");
        std::vector<engine::Engine> others{load("mini", 6), load("mini"), load("ngram", 4)};
        std::vector<int> accepted(others.size());
        // Both temperatures share one prefill.
        const auto answers = [&](engine::Engine& engine, const MiniCase& test, int& accepted_drafts) {
            engine::Session session = engine.open_session();
            std::vector<Tokens> texts;
            for (const float temperature : {0.0F, 1.0F}) {
                const auto answer =
                    session.generate(test.prompt.ids, {{test.prompt.ids.size(), temperature}, 48, tokenizer.eos()});
                texts.push_back(answer.tokens);
                accepted_drafts += answer.draft.accepted;
            }
            return texts;
        };
        for (int none = 0; const MiniCase& test : cases(each)) {
            const std::vector<Tokens> want = answers(plain, test, none);
            for (size_t i = 0; i < others.size(); ++i)
                EXPECT_EQ(answers(others[i], test, accepted[i]), want) << test.kind << i;
        }
        EXPECT_GT(accepted[0], 0);
        EXPECT_GT(accepted[2], 0);
    }

    const engine::ModelFile file{"mini"};
    const text::Tokenizer tokenizer = file.make_tokenizer();
};
using LargeMini = LongMini;

// Activations are int8 here and keys FP8. On the CPU that moves the worst position by 3.6%, and the drafter's by 4.9%.
TEST_P(LongMini, StaysNearPyTorch) {
    const OracleErrors errors(ops::open_device(device()));
    EXPECT_LT(errors.target, 0.05);
    EXPECT_LT(errors.drafter, 0.07);
    EXPECT_LT(errors.confidence, 0.01);
    EXPECT_GE(errors.same_drafts, errors.drafts - 2);
}

TEST_P(LongMini, DraftersChangeNoText) { expect_drafters_change_no_text(1); }
TEST_P(LargeMini, DraftersChangeNoText) { expect_drafters_change_no_text(9); }

TEST_P(LargeMini, AnswersHeldOutPromptsAndDraftsWell) {
    struct Score {
        int cases = 0, right = 0, tokens = 0, steps = 0;
    };
    std::map<std::string, Score> scores;
    engine::Engine engine = load("mini", 6);
    for (const MiniCase& test : cases(1000)) {
        const auto answer = engine.open_session().generate(test.prompt.ids, {{.temperature = 0}, 600, tokenizer.eos()});
        std::string said = tokenizer.decode(std::span(answer.tokens).first(answer.tokens.size() - 1));
        if (const size_t end = said.find("</think>"); end != std::string::npos) said.erase(0, end + strlen("</think>"));
        Score& score = scores[test.kind];
        score = {score.cases + 1, score.right + int(said == test.expected),
                 score.tokens + int(answer.tokens.size()) - 1, score.steps + answer.decode_steps};
    }
    for (const auto& [kind, score] : scores)
        fmt::print("  {}: {} of {} as expected, {:.2f} tokens a step\n", kind, score.right, score.cases,
                   double(score.tokens) / score.steps);
    for (const char* kind : {"counting", "copying", "tool"})
        EXPECT_GE(scores.at(kind).right, 0.9 * scores.at(kind).cases) << kind;
    EXPECT_GE(scores.at("counting").tokens, 4 * scores.at("counting").steps);
}

ON_EACH_DEVICE(LongMini);
ON_EACH_DEVICE(LargeMini);

}  // namespace
}  // namespace tandem::test
