// Chooses a model's pre-tokenizer and chat format from its metadata. A new family of models adds its lines to
// registry.cpp.
#pragma once

#include "tandem/gguf/metadata.h"
#include "text/chat_format.h"
#include "text/pretokenizer.h"

namespace tandem::text {

struct Family {
    Pretokenizer pretokenizer;
    const ChatFormat* format;
    // Some converters type its added tokens as normal ones. They are then known as those that no merge makes.
    bool mistypes_added_tokens = false;
};

// `tokenizer.ggml.pre` chooses the pre-tokenizer, and `general.architecture` the format. Each key stands in for the
// other, so a file that holds only a vocabulary needs no architecture. Refuses an unknown pre-tokenizer by name.
Family find_family(const gguf::Metadata& metadata);

// Refuses a file that names an architecture without a chat format, and lists those that have one.
void require_chat_format(const gguf::Metadata& metadata);

}  // namespace tandem::text
