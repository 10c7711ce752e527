// Brings the codebooks of a mixed tensor to a back end.
#pragma once

#include "backend/backend.h"
#include "quant/dequantise.h"

namespace tandem::backend {

// `to` has room for each of the tensor's matrices.
inline void upload_books(Backend& backend, const gguf::Tensor& tensor, quant::Books* to) {
    const std::vector<quant::Books> books = quant::books_of(tensor);
    backend.upload(to, books.data(), std::span(books).size_bytes());
}

}  // namespace tandem::backend
