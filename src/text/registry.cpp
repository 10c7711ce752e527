#include "text/registry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "text/deepseek4/format.h"
#include "text/granite/format.h"

namespace tandem::text {
namespace {

// The values of one metadata key that are known.
struct FamilyKey {
    std::string_view key;
    std::vector<std::pair<std::string_view, Family>> values;

    [[nodiscard]] std::optional<Family> find(const gguf::Metadata& metadata) const {
        const std::optional<std::string_view> value = metadata.string(key);
        for (const auto& [name, family] : values) {
            if (name == value) return family;
        }
        return std::nullopt;
    }

    void refuse_unknown(const gguf::Metadata& metadata, std::string_view subject) const {
        const std::optional<std::string_view> value = metadata.string(key);
        if (!value || find(metadata)) return;
        std::vector<std::string_view> names;
        for (const auto& [name, family] : values) names.push_back(name);
        refuse("{} is \"{}\", which is not one of those supported: {}", subject, printable(*value),
               fmt::join(names, ", "));
    }
};

struct Registry {
    deepseek4::Format deepseek4_format{deepseek4::Model::V4}, deepseek41_format{deepseek4::Model::V41};
    granite::Format granite_format;
    Family deepseek4_family{deepseek4::pretokenize, &deepseek4_format};
    Family deepseek41_family{deepseek4::pretokenize, &deepseek41_format, true};
    Family granite_family{granite::pretokenize, &granite_format};

    FamilyKey architectures{
        "general.architecture",
        {{"deepseek4", deepseek4_family}, {"deepseek41", deepseek41_family}, {"granitemoe", granite_family}}};
    // V4 splits text as V3 does, and its files give those rules the name "joyai-llm".
    FamilyKey pretokenizers{"tokenizer.ggml.pre",
                            {{"joyai-llm", deepseek4_family},
                             {"deepseek-v3", deepseek4_family},
                             {"refact", granite_family},
                             {"gpt-2", granite_family}}};
};

const Registry& registry() {
    static const Registry instance;
    return instance;
}

}  // namespace

Family find_family(const gguf::Metadata& metadata) {
    const Registry& known = registry();
    known.pretokenizers.refuse_unknown(metadata, known.pretokenizers.key);
    const std::optional<Family> by_pretokenizer = known.pretokenizers.find(metadata);
    // A vocabulary with neither key is read as V4's.
    Family family = known.architectures.find(metadata).value_or(by_pretokenizer.value_or(known.deepseek4_family));
    if (by_pretokenizer) family.pretokenizer = by_pretokenizer->pretokenizer;
    return family;
}

void require_chat_format(const gguf::Metadata& metadata) {
    registry().architectures.refuse_unknown(metadata, "the architecture");
}

}  // namespace tandem::text
