// Tandem as a library. docs/installing.md shows how to build against it.
#pragma once

#include "base/exceptions.h"
#include "base/version.h"
#include "engine/engine.h"
#include "engine/scheduler.h"
#include "grammar/reply_guide.h"
#include "text/detokenizer.h"
#include "text/prompt.h"
#include "text/reply_parser.h"
