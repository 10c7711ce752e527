#include "tandem/text/conversation.h"

#include "base/error.h"
#include "base/format.h"

namespace tandem::text {

Thinking thinking_for_effort(std::string_view name) {
    if (name == "none") return {false, Effort::Low};
    if (name == "minimal" || name == "low") return {true, Effort::Low};
    if (name == "medium" || name == "high" || name == "xhigh") return {true, Effort::High};
    if (name == "max") return {true, Effort::Max};
    refuse("unknown effort \"{}\": use {}", printable(name), effort_names);
}

}  // namespace tandem::text
