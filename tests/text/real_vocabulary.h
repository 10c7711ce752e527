// DeepSeek's own vocabulary, from the folder of public cases.
#pragma once

#include "tandem/text/tokenizer.h"

namespace tandem::test {

const text::Tokenizer& real_tokenizer();

}  // namespace tandem::test
