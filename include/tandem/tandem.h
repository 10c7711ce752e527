// Tandem as a library. Include this header, and link Tandem::tandem; docs/installing.md shows how.
//
//   engine/model_file.h   opens and validates a model
//   engine/engine.h       plans and loads it, by engine/options.h
//   engine/session.h      runs one sequence: prefill, decode, generate
//   engine/scheduler.h    serves many requests, with continuous batching and a prefix cache
//   text/, grammar/       turn conversations into tokens and tokens into replies, and constrain them
//
// Where a comment says that a function "refuses" something, it throws InputError. A failed run throws RunError.
#pragma once

#include "tandem/base/exceptions.h"
#include "tandem/base/version.h"
#include "tandem/engine/engine.h"
#include "tandem/engine/scheduler.h"
#include "tandem/grammar/reply_guide.h"
#include "tandem/text/detokenizer.h"
#include "tandem/text/prompt.h"
#include "tandem/text/reply_parser.h"
