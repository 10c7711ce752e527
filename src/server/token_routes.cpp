#include "server/token_routes.h"

#include <nlohmann/json.hpp>

#include "server/exchange.h"
#include "server/messages_request.h"
#include "tandem/text/detokenizer.h"
#include "text/chat_format.h"

namespace tandem::server {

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
        channel->post([channel, response] { channel->respond(response); });
    });
}

JsonObject count_tokens(const JsonField& body, const ServedModel& model) {
    const text::Conversation conversation = read_messages_request(body, model.defaults.thinking);
    const size_t count = text::render_prompt(model.tokenizer, conversation, model.checkpoint).ids.size();
    return JsonObject().add("input_tokens", count);
}

JsonObject tokenize(const JsonField& body, const ServedModel& model) {
    const text::Tokenizer& tokenizer = model.tokenizer;
    std::vector<Token> ids = tokenizer.encode(body["prompt"].string(), text::AddedTokens::Recognised);
    if (flag_of(body["add_special_tokens"], true)) text::add_bos(ids, tokenizer);
    return JsonObject().add("count", ids.size()).add("max_model_len", model.context).add("tokens", ids);
}

JsonObject detokenize(const JsonField& body, const ServedModel& model) {
    const JsonField tokens = body["tokens"];
    if (!tokens.is_array()) tokens.refuse_as_not("an array of token ids");
    text::Detokenizer detokenizer(model.tokenizer);
    std::string prompt;
    for (const Token id : read_token_ids(tokens, model)) prompt += detokenizer.push(id);
    return JsonObject().add("prompt", prompt + detokenizer.finish());
}

JsonObject tokenizer_info(const ServedModel& model) {
    const text::Tokenizer& tokenizer = model.tokenizer;
    return JsonObject()
        .add("bos_token", tokenizer.bytes(tokenizer.bos()))
        .add("eos_token", tokenizer.bytes(tokenizer.eos()));
}

}  // namespace tandem::server
