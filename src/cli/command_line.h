// The one place where options are parsed.
#pragma once

namespace tandem::cli {

// Runs the command that the arguments name, or prints help. Bad usage throws InputError.
void run_command_line(int count, const char* const* words);

}  // namespace tandem::cli
