#include "ops/checks.h"

#include "base/error.h"
#include "ops/rows.h"

namespace tandem::ops {

void check_rows(const char* operation, const FloatRows& rows, int width) {
    if (rows.stride < width || rows.stride % 4 != 0 || reinterpret_cast<uintptr_t>(rows.data) % 16 != 0)
        refuse("{}: a row stride of {} is not supported; rows of {} floats must be 16-byte aligned and not overlap",
               operation, rows.stride, width);
}

void check_width(const char* operation, int width) {
    if (width <= 0 || width % segment_width != 0)
        refuse("{}: a width of {} is not supported; it must be a multiple of {}", operation, width, segment_width);
}

void check_at_most(const char* operation, const char* what, int value, int limit) {
    if (value > limit) refuse("{}: {} {} is not supported; the limit is {}", operation, what, value, limit);
}

}  // namespace tandem::ops
