// /v1/completions
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "server/choices_writer.h"
#include "server/protocols.h"
#include "tandem/text/detokenizer.h"
#include "text/chat_format.h"

namespace tandem::server {
namespace {

using text::RawPrompt;

RawPrompt read_raw_prompt(const JsonField& field, const ServedModel& model) {
    if (field.is_string()) return text::raw_prompt(model.tokenizer, field.string(), model.max_counted_tokens());
    if (!field.is_array() || field.value().empty()) field.refuse_as_not("a string or an array of token ids");
    if (field.value().size() > size_t(model.context))
        throw context_overflow(Dialect::OpenAi, field.value().size(), model.context);
    return {read_token_ids(field, model)};
}

std::vector<RawPrompt> read_raw_prompts(const JsonField& field, const ServedModel& model) {
    const bool is_list = field.is_array() && !field.value().empty() &&
                         (field.value().front().is_string() || field.value().front().is_array());
    if (!is_list) return {read_raw_prompt(field, model)};
    if (field.value().size() > max_prompts) refuse("prompt has more than {} prompts", max_prompts);
    std::vector<RawPrompt> prompts;
    for (const JsonField& element : field.elements()) {
        // One prompt that is too long gets the request refused, so the rest need not be tokenized.
        if (prompts.emplace_back(read_raw_prompt(element, model)).ids.size() > size_t(model.context)) break;
    }
    return prompts;
}

std::vector<RawPrompt> read_prompts(const JsonField& root, const ServedModel& model) {
    const std::string suffix = root["suffix"].string_or("");
    if (suffix.empty()) return read_raw_prompts(root["prompt"], model);
    if (flag_of(root["echo"])) refuse("echo is not supported with suffix");
    return {text::infill_prompt(model.tokenizer, root["prompt"].string(), suffix, model.max_counted_tokens())};
}

void check_prompt_scores(const std::vector<RawPrompt>& prompts, int choices, int alternatives) {
    size_t tokens = 0;
    for (const RawPrompt& prompt : prompts) tokens += choices * prompt.ids.size();
    const size_t most = max_prompt_scores / (alternatives + 2);
    if (tokens > most)
        refuse("prompt has {} tokens in all, and echo with logprobs {} can score {}: send fewer, or lower logprobs",
               tokens, alternatives, most);
}

class CompletionWriter final : public ChoicesWriter {
public:
    CompletionWriter(const JsonField& root, const ServedModel& model, const std::vector<RawPrompt>& prompts,
                     int choices, bool scores)
        : ChoicesWriter({"cmpl-", "text_completion", "text_completion"}, root, model, prompts.size() * choices),
          scores_(scores) {
        const bool echoes = flag_of(root["echo"]);
        for (const RawPrompt& prompt : prompts) {
            Choice choice{text::Detokenizer(tokenizer())};
            if (echoes) echo(prompt, choice);
            choices_.insert(choices_.end(), choices, choice);
        }
    }

    void open(int /*prompt_tokens*/) override {}

    void update(const Update& update) override {
        Choice& choice = choices_[update.choice];
        if (update.scored) add_score(*update.scored, choice);
        for (const text::ReplyEvent& event : update.events) choice.text += event.text;
        if (streams() && update.part != Update::Part::Prompt && !choice.text.empty())
            emit_choice(update.choice, last_of(update.choice));
    }

private:
    // The part of a choice that has not been sent yet.
    struct Choice {
        text::Detokenizer measure;  // for the offsets, which count characters
        int64_t offset = 0;
        std::string text{};
        std::vector<std::string> labels{};
        std::vector<int64_t> offsets{};
        std::vector<std::optional<float>> scores{};
        std::vector<std::optional<JsonObject>> alternatives{};
    };

    // A BOS that the server added is scored, but is not part of the echoed text.
    void echo(const RawPrompt& prompt, Choice& choice) const {
        text::Detokenizer detokenizer(tokenizer());
        for (const Token token : std::span(prompt.ids).subspan(prompt.added_bos))
            choice.text += detokenizer.push(token);
        choice.text += detokenizer.finish();
        if (!scores_) return;
        add_label(prompt.ids.front(), choice);
        if (prompt.added_bos) choice.offset = 0;
        choice.scores.emplace_back();
        choice.alternatives.emplace_back();
    }

    void add_label(Token token, Choice& choice) const {
        choice.labels.push_back(token_label(tokenizer(), token));
        choice.offsets.push_back(choice.offset);
        choice.offset += std::ranges::count_if(choice.measure.push(token), [](char c) { return (c & 0xc0) != 0x80; });
    }

    // The end token is listed too: lm-evaluation-harness drops the last entry, whatever it is.
    void add_score(const engine::ScoredToken& scored, Choice& choice) const {
        add_label(scored.token, choice);
        choice.scores.emplace_back(scored.log_probability);
        JsonObject top;
        std::set<std::string> listed;
        const auto list = [&](const engine::Likelihood& likelihood) {
            const auto [label, is_new] = listed.insert(token_label(tokenizer(), likelihood.token));
            if (is_new) top.add(*label, likelihood.log_probability);
        };
        std::ranges::for_each(scored.alternatives, list);
        list(scored);
        choice.alternatives.emplace_back(std::move(top));
    }

    JsonObject last_of(int index) override {
        Choice& choice = choices_[index];
        std::optional<JsonObject> scores;
        if (scores_)
            scores.emplace()
                .add("tokens", std::exchange(choice.labels, {}))
                .add("token_logprobs", std::exchange(choice.scores, {}))
                .add("top_logprobs", std::exchange(choice.alternatives, {}))
                .add("text_offset", std::exchange(choice.offsets, {}));
        return JsonObject().add("text", std::exchange(choice.text, {})).add("logprobs", scores);
    }

    bool scores_;
    std::vector<Choice> choices_;
};

}  // namespace

Translation translate_completion(const Json& body, const ServedModel& model) {
    const JsonField root(body);
    refuse_unless(root["response_format"], {R"({"type": "text"})"});
    Request request = read_request(root, model, std::nullopt, {"max_tokens", "n_predict"}, read_choices(root));

    const JsonField alternatives = root["logprobs"];
    if (alternatives.present()) request.job.alternatives = int(alternatives.integer(0, engine::max_alternatives));
    request.job.scores_prompt = alternatives.present() && flag_of(root["echo"]);
    std::vector<RawPrompt> prompts = read_prompts(root, model);
    if (prompts.size() * request.choices > max_prompts)
        refuse("n times the number of prompts is more than {}", max_prompts);
    if (request.job.scores_prompt) check_prompt_scores(prompts, request.choices, *request.job.alternatives);
    auto writer = std::make_unique<CompletionWriter>(root, model, prompts, request.choices, alternatives.present());
    for (RawPrompt& prompt : prompts) request.prompts.push_back(std::move(prompt.ids));
    return {std::move(request), std::move(writer)};
}

}  // namespace tandem::server
