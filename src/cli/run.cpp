// `tandem run`
#include <algorithm>
#include <random>

#include "base/error.h"
#include "cli/answer_view.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/line_reader.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "text/chat_format.h"
#include "text/stop_finder.h"

namespace tandem::cli {
namespace {

// Random weights end neither their reasoning nor their answer, so by default they get no thinking and this limit.
constexpr int synthetic_max_tokens = 128;

class Chat {
public:
    Chat(const RunArguments& arguments, const engine::ModelFile& file)
        : arguments_(arguments),
          tokenizer_(file.make_tokenizer()),
          checkpoint_(arguments.checkpoint.value_or(file.checkpoint())),
          stops_(arguments.stops) {
        request_.sampling = arguments.sampling;
        request_.sampling.seed = arguments.seed ? *arguments.seed : std::random_device()();
        request_.max_tokens =
            arguments.max_tokens.value_or(file.synthetic() ? synthetic_max_tokens : request_.max_tokens);
        conversation_.thinking = arguments.thinking.value_or(
            text::Thinking{!file.synthetic(), tokenizer_.chat_format().default_thinking().effort});
        if (!arguments.has_temperature)
            request_.sampling.temperature = tokenizer_.chat_format().defaults(conversation_, checkpoint_).temperature;
        if (arguments.thinking && arguments.thinking->enabled && !tokenizer_.can_think())
            log("this model does not think, so --effort has no effect");
        restart();
    }

    void restart() {
        conversation_.messages.clear();
        if (arguments_.system) conversation_.messages.push_back({text::Role::System, *arguments_.system});
    }

    [[nodiscard]] text::Prompt prompt_for(const std::string& message) const {
        if (arguments_.raw) return {.ids = text::raw_prompt(tokenizer_, message).ids, .end_tokens = {tokenizer_.eos()}};
        text::Conversation asked = conversation_;
        asked.messages.push_back({text::Role::User, message});
        return text::render_prompt(tokenizer_, asked, checkpoint_);
    }

    // `prompt` is that of `message`. A message that got no answer at all is forgotten.
    void answer(engine::Session& session, const std::string& message, const text::Prompt& prompt) {
        AnswerView view(arguments_.json);
        text::StopFinder stops = stops_;
        const engine::Generation generation = generate(session, prompt, stops, view);
        view.finish(generation, prompt.ids.size(), request_.sampling.seed, stops.found());
        if (generation.tokens.empty()) return;
        conversation_.messages.push_back({text::Role::User, message});
        conversation_.messages.push_back({text::Role::Assistant, view.whole().content, view.whole().reasoning});
    }

private:
    engine::Generation generate(engine::Session& session, const text::Prompt& prompt, text::StopFinder& stops,
                                AnswerView& view) const {
        const Interruption interruption;
        ProgressBar bar("reading the prompt");
        bar.show(0, 1);
        text::Detokenizer raw(tokenizer_);
        std::optional<text::ReplySplitter> reply;
        if (!arguments_.raw) reply.emplace(tokenizer_, prompt.reasoning_open);

        const auto show = [&](const text::ReplyDelta& delta) {
            view.add({delta.reasoning, stops.push(delta.content)});
        };
        engine::GenerateRequest request = request_;
        // Only a chat comes back to a prompt.
        request.uses_cache = !arguments_.prompt && !arguments_.prompt_file;
        request.shared_length = prompt.system_length;
        request.message_starts = prompt.message_starts;
        if (!arguments_.ignore_eos) request.end_tokens = prompt.end_tokens;
        request.on_chunk = [&](int done, int total) {
            bar.show(done, total);
            return !interruption.requested();
        };
        request.on_token = [&](text::Token token) {
            bar.erase();
            if (std::ranges::count(request.end_tokens, token) == 0)
                show(reply ? reply->push(token) : text::ReplyDelta{"", raw.push(token)});
            return !interruption.requested() && !stops.found();
        };
        engine::Generation generation = session.generate(prompt.ids, request);
        show(reply ? reply->finish() : text::ReplyDelta{"", raw.finish()});
        view.add({"", stops.finish()});
        return generation;
    }

    const RunArguments& arguments_;
    text::Tokenizer tokenizer_;
    text::Checkpoint checkpoint_;
    text::StopFinder stops_;
    engine::GenerateRequest request_;
    text::Conversation conversation_;
};

void converse(Chat& chat, engine::Session& session) {
    LineReader reader;
    if (reader.interactive()) log("Ctrl-C stops an answer, /new starts again and Ctrl-D leaves");
    while (const std::optional<std::string> message = reader.next()) {
        if (reader.interactive() && *message == "/new") {
            chat.restart();
            continue;
        }
        warn_unless_utf8(*message, "the message");
        try {
            chat.answer(session, *message, chat.prompt_for(*message));
        } catch (const InputError& error) {
            if (!reader.interactive()) throw;
            log(fmt::format("{}, or start again with /new", error.what()));
        }
    }
}

}  // namespace

void run(const RunArguments& arguments) {
    check(arguments.sampling);
    const engine::ModelFile file(arguments.model);
    Chat chat(arguments, file);
    const std::optional<std::string> message =
        arguments.prompt_file ? read_text_file(*arguments.prompt_file) : arguments.prompt;
    // In a chat, the empty message finds a system message that is too long, and a vocabulary without the chat tokens.
    const text::Prompt first = chat.prompt_for(message.value_or(""));
    engine::Engine engine(file, arguments.engine);
    engine.check_prompt(first.ids);
    HotnessOutput hotness(arguments.engine, arguments.model);
    if (arguments.system) warn_unless_utf8(*arguments.system, "--system");
    if (message) warn_unless_utf8(*message, arguments.prompt_file ? input_name(*arguments.prompt_file) : "the message");

    if (const auto guess = file.checkpoint_guess(); guess && !arguments.checkpoint) log(*guess);
    load(engine);
    if (file.synthetic()) log("this model's weights are random, so its text is noise");
    if (arguments.model == "mini") log("mini is a small demonstration and test model, not DeepSeek's");
    engine::Session session = engine.open_session();
    message ? chat.answer(session, *message, first) : converse(chat, session);
    hotness.finish(engine);
}

}  // namespace tandem::cli
