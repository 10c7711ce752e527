#include "text/deepseek4/format.h"

#include "text/deepseek4/reader.h"

namespace tandem::text::deepseek4 {

Format::Format(Model model)
    : ChatFormat({.starts_with_bos = true,
                  .call_token = markup::dsml_token,
                  .reasoning_end = markup::think_close,
                  .tasks = markup::task_names,
                  .default_effort = model == Model::V4 ? Effort::Low : Effort::High,
                  .infill_tokens = {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"}}),
      model_(model),
      tags_(model == Model::V4 ? markup::v4_tags : markup::v41_tags) {}

std::unique_ptr<ReplyReader> Format::make_reader(const Prompt& prompt, const std::vector<Tool>& tools,
                                                 std::vector<std::string> stops) const {
    return std::make_unique<Reader>(prompt, tools, std::move(stops));
}

// These are DeepSeek's recommended settings.
ReplyDefaults Format::defaults(const Conversation& conversation, Checkpoint checkpoint) const {
    const Thinking& thinking = conversation.thinking;
    const int thinking_limit = thinking.effort == Effort::Max ? 131072 : 65536;
    return {.temperature = 1,
            .top_p = model_ == Model::V4 && !conversation.tools.empty() && checkpoint == Checkpoint::V0731 ? 0.95F : 1,
            .max_tokens = thinking.enabled ? thinking_limit : 8192};
}

}  // namespace tandem::text::deepseek4
