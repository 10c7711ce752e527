#include "server/token_routes.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/format.h"
#include "server/exchange.h"
#include "server/messages_request.h"
#include "tandem/text/detokenizer.h"
#include "text/chat_format.h"
#include "text/prompt_builder.h"
#include "text/unicode.h"

namespace tandem::server {
namespace {

// /detokenize can take back a list this long.
constexpr size_t max_listed_tokens = 2'000'000;
static_assert(max_listed_tokens < max_json_values);

// A piece that is not valid UTF-8 is a list of bytes.
JsonObject piece_json(const text::Tokenizer& tokenizer, Token id) {
    const std::string_view piece = tokenizer.bytes(id);
    JsonObject json = JsonObject().add("id", id);
    if (text::valid_utf8_bytes(piece) == piece.size()) return json.add("piece", piece);
    return json.add("piece", std::vector<uint8_t>(piece.begin(), piece.end()));
}

}  // namespace

void start_token_query(const Service& service, TokenQuery query, HttpRequest request,
                       const std::shared_ptr<Channel>& channel) {
    channel->offload([&service, query, request = std::move(request), channel] {
        HttpResponse response;
        try {
            const Json body = parse_json(request.body);
            response.body = query(JsonField(body), service.model).text();
        } catch (const std::exception&) {
            response = refuse_request(service, request, current_error());
        }
        channel->post([channel, response = std::move(response)]() mutable { channel->respond(std::move(response)); });
    });
}

JsonObject count_tokens(const JsonField& body, const ServedModel& model) {
    text::Conversation conversation = read_messages_request(body, model.thinking());
    prepare_conversation(body, conversation);
    const size_t count = text::render_prompt(model.tokenizer, conversation, model.checkpoint).ids.size();
    return JsonObject().add("input_tokens", count);
}

JsonObject tokenize(const JsonField& body, const ServedModel& model) {
    const text::Tokenizer& tokenizer = model.tokenizer;
    // llama.cpp says `content` and adds no BOS by default. vLLM says `prompt` and adds it.
    const bool as_llama = body["content"].present() && !body["prompt"].present();
    const JsonField input = body[as_llama ? "content" : "prompt"];
    const auto added = flag_of(body["parse_special"], true) ? text::AddedTokens::Recognised : text::AddedTokens::Plain;
    std::vector<Token> ids;
    try {
        ids = tokenizer.encode(input.string(), added, max_listed_tokens);
    } catch (const text::TooManyTokens&) {
        refuse("{} has more than {} tokens", input.path(), max_listed_tokens);
    }
    if (flag_of(body["add_special_tokens"], flag_of(body["add_special"], !as_llama))) text::add_bos(ids, tokenizer);
    JsonObject reply = JsonObject().add("count", ids.size()).add("max_model_len", model.context);
    if (!flag_of(body["with_pieces"])) return reply.add("tokens", ids);
    std::vector<JsonObject> pieces;
    for (const Token id : ids) pieces.push_back(piece_json(tokenizer, id));
    return reply.add("tokens", pieces);
}

JsonObject detokenize(const JsonField& body, const ServedModel& model) {
    const JsonField tokens = body["tokens"];
    if (!tokens.is_array()) tokens.refuse_as_not("an array of token ids");
    text::Detokenizer detokenizer(model.tokenizer);
    std::string prompt;
    for (const Token id : read_token_ids(tokens, model)) {
        prompt += detokenizer.push(id);
        if (prompt.size() > text::max_prompt_bytes)
            refuse("tokens has more than {} of text", format_bytes(text::max_prompt_bytes));
    }
    return JsonObject().add("prompt", prompt + detokenizer.finish());
}

JsonObject tokenizer_info(const ServedModel& model) {
    const text::Tokenizer& tokenizer = model.tokenizer;
    return JsonObject()
        .add("bos_token", tokenizer.bytes(tokenizer.bos()))
        .add("eos_token", tokenizer.bytes(tokenizer.eos()));
}

}  // namespace tandem::server
