#include "fuzz/targets.h"

#include "base/error.h"

namespace tandem::fuzz {

void require(bool holds, std::string_view what) {
    if (!holds) throw std::logic_error(fmt::format("it is not true that {}", what));
}

bool accepts(const std::function<void()>& action) {
    try {
        action();
        return true;
    } catch (const InputError& error) {
        require(std::string_view(error.what()).find_first_of("\r\n\x1b") == std::string_view::npos,
                "a refusal is one plain line");
        return false;
    }
}

}  // namespace tandem::fuzz
