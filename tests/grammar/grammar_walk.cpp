// grammar_walk MODEL.gguf [WALKS] < SCHEMAS
//
// For each line's schema, prints one JSON line: random replies under it, as a response format and as a strict tool, for
// another validator to judge, and the time that the guide took.
#include <ctime>
#include <iostream>

#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "formats/gguf/container.h"
#include "random_walk.h"
#include "tandem/grammar/reply_guide.h"
#include "tandem/text/reply_parser.h"

namespace tandem::test {
namespace {

struct CpuTimes {
    double sum = 0, worst = 0;
    int count = 0;

    template <class Action>
    void add(const Action& action) {
        const double start = microseconds();
        action();
        const double taken = microseconds() - start;
        sum += taken;
        worst = std::max(worst, taken);
        ++count;
    }

    static double microseconds() {
        timespec now{};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        return static_cast<double>(now.tv_sec) * 1e6 + static_cast<double>(now.tv_nsec) / 1e3;
    }

    [[nodiscard]] std::string json() const {
        return fmt::format(R"({{"mean_us": {:.1f}, "worst_us": {:.1f}}})", sum / std::max(count, 1), worst);
    }
};

// Reviews are timed on a second guide, whose tables no mask has warmed.
struct TimedGuide final : text::Guide {
    std::shared_ptr<text::Guide> masked, reviewed;
    CpuTimes reviews, masks;

    std::optional<text::Token> review(text::Token sampled) override {
        std::optional<text::Token> kept;
        reviews.add([&] { kept = reviewed->review(sampled); });
        return kept;
    }
    void mask(std::span<float> logits) override {
        masks.add([&] { masked->mask(logits); });
    }
    void advance(text::Token kept) override {
        masked->advance(kept);
        reviewed->advance(kept);
    }
};

std::string walk(const grammar::GuideMaker& maker, const text::Tokenizer& tokenizer, const std::string& schema,
                 bool as_tool, int walks) {
    text::Conversation conversation{.force_call = as_tool, .parallel_calls = false};
    if (as_tool) {
        conversation.tools = {{.name = "f", .parameters = schema, .strict = true}};
    } else {
        conversation.response_schema = schema;
    }
    const text::Prompt prompt{.calls_open = as_tool};
    std::mt19937 random(1);
    CpuTimes compiles;
    TimedGuide guide;
    std::string replies;
    for (int i = 0; i < walks; ++i) {
        try {
            compiles.add([&] { guide.masked = maker.make(conversation, prompt, {}); });
        } catch (const InputError& error) {
            return fmt::format(R"({{"refused": {}}})", quote_json(error.what()));
        }
        guide.reviewed = maker.make(conversation, prompt, {});
        const std::vector<text::Token> tokens = random_walk(guide, tokenizer, random, 600);
        if (tokens.back() != tokenizer.eos()) continue;
        text::ReplyParser parser(tokenizer, prompt, conversation.tools, {});
        std::string reply;
        for (const text::Token token : tokens) {
            for (const auto& [kind, piece] : parser.push(token)) {
                if (kind != text::ReplyEvent::Kind::CallBegin) reply += piece;
            }
        }
        replies += (replies.empty() ? "" : ", ") + quote_json(reply);
    }
    return fmt::format(R"({{"compile": {}, "review": {}, "mask": {}, "replies": [{}]}})", compiles.json(),
                       guide.reviews.json(), guide.masks.json(), replies);
}

}  // namespace
}  // namespace tandem::test

int main(int count, char** arguments) {
    using namespace tandem;
    if (count < 2) {
        std::cerr << "usage: grammar_walk MODEL.gguf [WALKS] < SCHEMAS\n";
        return 2;
    }
    const text::Tokenizer tokenizer(gguf::open(arguments[1]).metadata);
    const grammar::GuideMaker maker(tokenizer);
    const int walks = count > 2 ? std::stoi(arguments[2]) : 10;
    for (std::string schema; std::getline(std::cin, schema);) {
        std::cout << "{\"format\": " << test::walk(maker, tokenizer, schema, false, walks)
                  << ", \"tool\": " << test::walk(maker, tokenizer, schema, true, walks) << "}" << std::endl;
    }
}
