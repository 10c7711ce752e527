#include "tandem/grammar/reply_guide.h"

#include <algorithm>

#include "base/error.h"
#include "text/bit_mask_guide.h"
#include "text/chat_format.h"
#include "text/grammar/token_trie.h"

namespace tandem::grammar {

using text::Token;

struct GuideMaker::Tables {
    text::Tokenizer tokenizer;
    TokenTrie trie;
};

namespace {

TokenTrie trie_of(const text::Tokenizer& tokenizer) {
    std::vector<TokenTrie::SpelledToken> tokens;
    for (Token token = 0; token < tokenizer.size(); ++token) {
        if (!tokenizer.is_added(token) && !tokenizer.bytes(token).empty())
            tokens.emplace_back(tokenizer.bytes(token), token);
    }
    return TokenTrie(std::move(tokens));
}

// Follows a grammar token by token.
class GrammarWalk {
public:
    GrammarWalk(const text::Tokenizer& tokenizer, const TokenTrie& trie, const text::Conversation& conversation)
        : tokenizer_(tokenizer),
          trie_(trie),
          call_token_(tokenizer.added_token(tokenizer.chat_format().traits().call_token)),
          end_tokens_(text::end_tokens(tokenizer)),
          grammar_(compile_reply_grammar(
              conversation, [&](ReplyRules& rules) { return tokenizer.chat_format().add_calls(rules, conversation); })),
          matcher_(grammar_.network) {}
    GrammarWalk(const GrammarWalk&) = delete;
    GrammarWalk& operator=(const GrammarWalk&) = delete;

    [[nodiscard]] const ReplyGrammar& grammar() const { return grammar_; }
    void start_at(Node node) { state_ = matcher_.start(node); }
    [[nodiscard]] bool allows(Token token) { return after(token) != Matcher::dead; }

    void advance(Token token) {
        if (!allows(token)) fail("token {} was kept against the reply's grammar", token);
        state_ = matcher_.tidy(after(token));
    }

    [[nodiscard]] bool read(std::string_view text) {
        for (const char byte : text) state_ = matcher_.tidy(matcher_.next(state_, static_cast<uint8_t>(byte)));
        return state_ != Matcher::dead;
    }

    void mask(std::span<uint32_t> bits) {
        std::vector<uint8_t> allowed(std::max<size_t>(32 * bits.size(), tokenizer_.size()));
        trie_.allow(matcher_, state_, allowed);
        allowed[call_token_] = allows(call_token_);
        for (const Token token : end_tokens_) allowed[token] = allows(token);
        for (size_t token = 0; token < 32 * bits.size(); ++token)
            bits[token / 32] |= uint32_t(allowed[token] != 0) << (token % 32);
    }

private:
    Matcher::State after(Token token) {
        if (token == call_token_) return matcher_.next(state_, call_symbol);
        if (std::ranges::count(end_tokens_, token) > 0) return matcher_.next(state_, end_symbol);
        const bool is_text = token >= 0 && token < tokenizer_.size() && !tokenizer_.is_added(token);
        return is_text && !tokenizer_.bytes(token).empty() ? matcher_.next(state_, tokenizer_.bytes(token))
                                                           : Matcher::dead;
    }

    const text::Tokenizer& tokenizer_;
    const TokenTrie& trie_;
    Token call_token_;
    std::vector<Token> end_tokens_;
    ReplyGrammar grammar_;
    Matcher matcher_;
    Matcher::State state_ = Matcher::dead;
};

// A reply has three stages: free reasoning, the tokens that are fed after it, and the rest, which a grammar may
// constrain.
class ReplyGuide final : public text::BitMaskGuide {
public:
    ReplyGuide(const text::Tokenizer& tokenizer, std::shared_ptr<const TokenTrie> trie,
               const text::Conversation& conversation, const text::Prompt& prompt, const ThinkingRules& thinking)
        : tokenizer_(tokenizer),
          trie_(std::move(trie)),
          end_tokens_(text::end_tokens(tokenizer)),
          reasoning_(prompt.reasoning_open),
          budget_(thinking.budget),
          // A reply that ended inside its reasoning would lack the format or the call that it owes.
          closes_on_end_(thinking.closes_on_end || conversation.response_schema || conversation.force_call),
          to_feed_(prompt.after_reasoning.rbegin(), prompt.after_reasoning.rend()) {
        const text::ChatFormat::Traits& traits = tokenizer.chat_format().traits();
        if (reasoning_) reasoning_end_ = tokenizer.added_token(traits.reasoning_end);
        if (!conversation.tools.empty()) call_token_ = tokenizer.added_token(traits.call_token);
        if (!needs_grammar(conversation)) return;
        const ReplyGrammar& grammar = walk_.emplace(tokenizer_, *trie_, conversation).grammar();
        const bool in_calls = grammar.opened && (prompt.calls_open || !to_feed_.empty());
        walk_->start_at(in_calls ? *grammar.opened : grammar.content);
        const std::vector<text::Message>& messages = conversation.messages;
        if (conversation.continue_last && !messages.empty() && messages.back().role == text::Role::Assistant) {
            continue_from(messages.back(), conversation);
        }
    }

    std::optional<Token> review(Token sampled) override {
        if (reasoning_) {
            const bool closes =
                (budget_ && *budget_ <= 0) || (closes_on_end_ && std::ranges::count(end_tokens_, sampled) > 0);
            return closes ? reasoning_end_ : sampled;
        }
        if (!to_feed_.empty()) return to_feed_.back();
        return !walk_ || walk_->allows(sampled) ? std::optional(sampled) : std::nullopt;
    }

    bool mask_bits(std::span<uint32_t> allowed) override {
        walk_ && !reasoning_ && to_feed_.empty() ? walk_->mask(allowed) : void(std::ranges::fill(allowed, ~0U));
        return true;
    }

    void advance(Token kept) override {
        if (reasoning_) {
            advance_in_reasoning(kept);
        } else if (!to_feed_.empty()) {
            to_feed_.pop_back();
        } else if (walk_) {
            walk_->advance(kept);
        }
    }

private:
    void continue_from(const text::Message& prefix, const text::Conversation& conversation) {
        if (!prefix.calls.empty()) {
            walk_->start_at(walk_->grammar().after_calls);
        } else if (conversation.response_schema && !conversation.force_call && !walk_->read(prefix.content)) {
            refuse("the assistant message to continue is not the start of a reply in the response format");
        }
    }

    void advance_in_reasoning(Token kept) {
        if (budget_) --*budget_;
        reasoning_ = kept != reasoning_end_ && kept != call_token_;
        if (kept != call_token_) return;
        // The parser delivers a call that begins inside reasoning, so it is constrained like any other.
        to_feed_.clear();
        if (walk_) walk_->start_at(*walk_->grammar().after_call_token);
    }

    text::Tokenizer tokenizer_;
    std::shared_ptr<const TokenTrie> trie_;
    std::vector<Token> end_tokens_;
    std::optional<Token> reasoning_end_;  // set if the reply starts as reasoning
    std::optional<Token> call_token_;     // set if there are tools
    bool reasoning_;
    std::optional<int> budget_;  // the tokens of reasoning that remain
    bool closes_on_end_;
    std::vector<Token> to_feed_;  // in reverse order
    std::optional<GrammarWalk> walk_;
};

}  // namespace

GuideMaker::GuideMaker(const text::Tokenizer& tokenizer)
    : tables_(std::make_shared<const Tables>(Tables{tokenizer, trie_of(tokenizer)})) {}

std::shared_ptr<text::Guide> GuideMaker::make(const text::Conversation& conversation, const text::Prompt& prompt,
                                              const ThinkingRules& thinking) const {
    const bool steers_reasoning =
        prompt.reasoning_open && (thinking.budget || thinking.closes_on_end || !prompt.after_reasoning.empty());
    if (!steers_reasoning && !needs_grammar(conversation)) return nullptr;
    return std::make_shared<ReplyGuide>(tables_->tokenizer, std::shared_ptr<const TokenTrie>(tables_, &tables_->trie),
                                        conversation, prompt, thinking);
}

}  // namespace tandem::grammar
