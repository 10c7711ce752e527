#include "text/granite/format.h"

#include <array>

#include "text/granite/markup.h"
#include "text/granite/reader.h"

namespace tandem::text::granite {
namespace {

// A reply that opens another turn has ended, even without EOS.
constexpr std::array turn_openers{markup::role_start};

}  // namespace

Format::Format()
    : ChatFormat({.call_token = markup::call_token,
                  .end_tokens = turn_openers,
                  .infill_tokens = {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"}}) {}

std::unique_ptr<ReplyReader> Format::make_reader(const Prompt& prompt, const std::vector<Tool>& tools,
                                                 std::vector<std::string> stops) const {
    return std::make_unique<Reader>(prompt, tools, std::move(stops));
}

// The checkpoint's generation_config.json does not turn sampling on, so decoding is greedy.
ReplyDefaults Format::defaults(const Conversation& /*conversation*/, Checkpoint /*checkpoint*/) const {
    return {.temperature = 0};
}

}  // namespace tandem::text::granite
