// Tandem as a library. docs/installing.md shows how to build against it.
#pragma once

#include "tandem/base/exceptions.h"
#include "tandem/base/version.h"
#include "tandem/engine/engine.h"
#include "tandem/engine/scheduler.h"
#include "tandem/grammar/reply_guide.h"
#include "tandem/text/detokenizer.h"
#include "tandem/text/prompt.h"
#include "tandem/text/reply_parser.h"
