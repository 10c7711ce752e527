#include "text/grammar/matcher.h"

#include <algorithm>
#include <cstring>

namespace tandem::grammar {
namespace {

// A state takes 1 KiB, and a caller or a set of marks about 100 bytes.
constexpr size_t most_states = 4096;
constexpr size_t most_new_entries = 65536;
constexpr uint64_t work_of_lookup = 16;
constexpr uint64_t work_of_new_state = 160;

}  // namespace

uint32_t Matcher::Numbering::number(std::string string) {
    const auto [entry, is_new] = numbers.try_emplace(std::move(string), strings.size());
    if (is_new) strings.push_back(&entry->first);
    return entry->second;
}

Matcher::Matcher(const Network& network) : network_(&network), table_(symbol_count, dead) {
    for (Numbering* numbering : {&states_, &callers_, &marks_}) numbering->number("");
}

std::string Matcher::pack(const Thread* threads, size_t count) {
    return {reinterpret_cast<const char*>(threads), count * sizeof(Thread)};
}

Matcher::Thread Matcher::unpack(const std::string& threads, size_t index) {
    Thread thread;
    std::memcpy(&thread, threads.data() + index * sizeof(Thread), sizeof(Thread));
    return thread;
}

Matcher::State Matcher::state_of(std::vector<Thread>& threads) {
    if (threads.empty()) return dead;
    work_ += 2 * work_of_lookup + 8 * threads.size();
    std::sort(threads.begin(), threads.end());
    threads.erase(std::unique(threads.begin(), threads.end()), threads.end());
    const uint32_t state = states_.number(pack(threads.data(), threads.size()));
    if (state * symbol_count == table_.size()) work_ += work_of_new_state;
    table_.resize(states_.strings.size() * symbol_count, unknown);
    return static_cast<State>(state);
}

Matcher::State Matcher::start(Node node) {
    reached_.assign(1, Thread{node});
    return state_of(reached_);
}

Matcher::State Matcher::next(State state, std::string_view bytes) {
    for (const char byte : bytes) state = next(state, static_cast<uint8_t>(byte));
    return state;
}

Matcher::State Matcher::find_next(State state, Symbol symbol) {
    reached_.clear();
    alike_.set();
    const std::string& threads = *states_.strings[state];
    for (size_t i = 0; i < threads.size() / sizeof(Thread); ++i) follow(unpack(threads, i), symbol);
    const State found = state_of(reached_);
    work_ += 2 * work_of_lookup;
    State* const row = &table_[state * symbol_count];
    for (size_t other = 0; other < symbol_count; ++other) {
        if (alike_[other]) row[other] = found;
    }
    return found;
}

bool Matcher::tell_apart(const Symbols& symbols, Symbol symbol) {
    alike_ &= symbols[symbol] ? symbols : ~symbols;
    return symbols[symbol];
}

void Matcher::follow(Thread thread, Symbol symbol) {
    for (uint32_t index = network_->first_edge(thread.node); index != 0 && reached_.size() < max_threads;) {
        ++work_;
        const auto& [action, to, sibling] = network_->edge(index);
        index = sibling;
        Thread moved = thread;
        moved.node = to;
        if (action.kind == Action::Kind::Read) {
            if (tell_apart(network_->symbols(action.a), symbol)) reached_.push_back(moved);
        } else if (action.kind == Action::Kind::Call) {
            const Network::Rule& rule = network_->rule(action.a);
            if (!tell_apart(rule.first, symbol)) continue;
            work_ += work_of_lookup;
            follow({.node = rule.entry, .caller = callers_.number(pack(&moved, 1))}, symbol);
        } else if (obey(action, moved)) {
            follow(moved, symbol);
        }
    }
}

// A set of marks is a string with a 1 at each, which ends at its last.
bool Matcher::obey(Action action, Thread& thread) {
    const std::string& marks = *marks_.strings[thread.marks];
    switch (action.kind) {
        case Action::Kind::Return: thread = unpack(*callers_.strings[thread.caller], 0); return true;
        case Action::Kind::Count:
            if (thread.counter >= action.a) return false;
            thread.counter = std::min(thread.counter + 1, action.b);
            return true;
        case Action::Kind::AtLeast: return thread.counter >= action.a;
        case Action::Kind::Unmarked:
            return action.a < action.b && (action.b > marks.size() || marks.find('0', action.a) < action.b);
        case Action::Kind::Mark: {
            work_ += work_of_lookup + action.a / 16;
            std::string more = marks;
            more.resize(std::max<size_t>(more.size(), action.a + 1), '0');
            more[action.a] = '1';
            thread.marks = marks_.number(std::move(more));
            return true;
        }
        default: return true;
    }
}

Matcher::State Matcher::tidy(State state) {
    const size_t entries = callers_.strings.size() + marks_.strings.size();
    if (states_.strings.size() < most_states && entries < kept_entries_ + most_new_entries) return state;

    Matcher fresh(*network_);
    // A caller is numbered after its own caller, so one pass down finds those in use and one pass up copies them.
    std::vector<uint32_t> renamed(callers_.strings.size());
    std::vector<Thread> threads;
    const std::string& packed = *states_.strings[state];
    for (size_t i = 0; i < packed.size() / sizeof(Thread); ++i)
        renamed[threads.emplace_back(unpack(packed, i)).caller] = 1;
    for (size_t caller = renamed.size(); caller-- > 1;) {
        if (renamed[caller] != 0) renamed[unpack(*callers_.strings[caller], 0).caller] = 1;
    }
    renamed[0] = 0;
    const auto rename = [&](Thread& thread) {
        thread.marks = fresh.marks_.number(*marks_.strings[thread.marks]);
        thread.caller = renamed[thread.caller];
    };
    for (size_t caller = 1; caller < renamed.size(); ++caller) {
        if (renamed[caller] == 0) continue;
        Thread thread = unpack(*callers_.strings[caller], 0);
        rename(thread);
        renamed[caller] = fresh.callers_.number(pack(&thread, 1));
    }
    std::for_each(threads.begin(), threads.end(), rename);
    fresh.kept_entries_ = fresh.callers_.strings.size() + fresh.marks_.strings.size();
    *this = std::move(fresh);
    return state_of(threads);
}

}  // namespace tandem::grammar
