#include "ops/exchange/checks.h"
#include "base/error.h"
#include "ops/checks.h"

namespace tandem::ops {

namespace {

void check_copy(const char* operation, const void* from, const void* to, size_t bytes) {
    if ((reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to) | bytes) % 16 != 0)
        refuse("{}: a copy of {} bytes is not supported; sizes and addresses are multiples of 16", operation, bytes);
}

}  // namespace

void check(const Dispatch& op) {
    check_at_most("dispatch", "a route count of", op.division.routes, max_dispatched_routes);
    for (const Dispatch::Payload& payload : op.payloads)
        check_copy("dispatch", payload.from, payload.to, payload.bytes);
}

void check(const FetchExperts& op) {
    check_at_most("fetch_experts", "a slot count of", op.slots, max_fetched);
    for (const FetchExperts::Part& part : op.parts)
        for (const std::byte* to : {part.raw, part.ready})
            check_copy("fetch_experts", part.source.data, to, part.source.file_bytes());
}

void check(const PrefetchExpert& op) {
    check_at_most("prefetch_expert", "a route count of", op.rows * op.used, max_dispatched_routes);
    for (const PrefetchExpert::Part& part : op.parts)
        check_copy("prefetch_expert", part.source.data, part.raw, part.source.file_bytes());
}

void check(const CopyRows& op) { check_copy("copy_rows", op.from, op.to, op.row_bytes); }

}  // namespace tandem::ops
