// DeepSeek's own vocabulary, from the folder of public cases.
#pragma once

#include "tandem/text/tokenizer.h"

namespace tandem::test {

const text::Tokenizer& real_tokenizer();
const text::Tokenizer& real_v41_tokenizer();

}  // namespace tandem::test
