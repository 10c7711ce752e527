// Standard error, behind a bounded queue and a thread of its own, so that a reader who stops holds up nothing.
#pragma once

#include <string_view>

namespace tandem {

// Queues `text` as it is, and never waits. Any thread may call this. A full queue drops its oldest entry, and the log
// says how many were dropped once it is read again.
void write_log(std::string_view text);

// Waits until what was queued has been written, for at most two seconds. After one wait in vain it returns at once,
// until the reader is back.
void flush_log();

}  // namespace tandem
