#include "ops/core/gpu/library_gemm.h"

#include <cublasLt.h>
#include <dlfcn.h>

#include <string>

#include "base/error.h"
#include "ops/core/gpu/sizes.h"

namespace tandem::ops::gpu {
namespace {

void* open_library() {
    const std::string name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
    for (const std::string& path : {name, "/usr/local/cuda/lib64/" + name})
        if (void* library = dlopen(path.c_str(), RTLD_NOW)) return library;
    refuse("sparse and dense prefill need {} on this GPU, and it is not installed; use --prefill exact", name);
}

struct Library {
    template <class Function>
    Function* find(const char* name) const {
        void* function = dlsym(library, name);
        if (function == nullptr) refuse("sparse and dense prefill need a cuBLASLt that has {}", name);
        return reinterpret_cast<Function*>(function);
    }

    void* library = open_library();
#define TANDEM_IMPORT(member, name) decltype(&(name)) member = find<decltype(name)>(#name)
    TANDEM_IMPORT(create, cublasLtCreate);
    TANDEM_IMPORT(destroy, cublasLtDestroy);
    TANDEM_IMPORT(describe_status, cublasLtGetStatusString);
    TANDEM_IMPORT(start_operation, cublasLtMatmulDescInit_internal);
    TANDEM_IMPORT(set_operation, cublasLtMatmulDescSetAttribute);
    TANDEM_IMPORT(start_layout, cublasLtMatrixLayoutInit_internal);
    TANDEM_IMPORT(set_layout, cublasLtMatrixLayoutSetAttribute);
    TANDEM_IMPORT(multiply, cublasLtMatmul);
#undef TANDEM_IMPORT
};

const Library& library() {
    static const Library loaded;
    return loaded;
}

void check_library(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt failed: {}", library().describe_status(status));
}

// The library's matrices are column-major, so each of our rows is one of its columns.
cublasLtMatrixLayoutOpaque_t layout(cudaDataType type, int width, int rows, int stride, int32_t groups,
                                    int64_t group_stride) {
    cublasLtMatrixLayoutOpaque_t result{};
    check_library(library().start_layout(&result, sizeof result, type, width, rows, stride));
    check_library(library().set_layout(&result, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &groups, sizeof groups));
    check_library(
        library().set_layout(&result, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &group_stride, sizeof(int64_t)));
    return result;
}

}  // namespace

void LibraryGemm::require() { library(); }

LibraryGemm::LibraryGemm(const Gpu& device) {
    device.make_current();
    cublasLtHandle_t handle = nullptr;
    check_library(library().create(&handle));
    handle_.reset(handle, library().destroy);
}

void LibraryGemm::run(const Stream& stream, const HalfGemm& p) const {
    cublasLtMatmulDescOpaque_t operation{};
    const cublasOperation_t transposed = CUBLAS_OP_T;
    check_library(library().start_operation(&operation, sizeof operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    check_library(library().set_operation(&operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed));
    auto weights = layout(CUDA_R_16F, p.inputs, p.outputs, p.inputs, p.groups, int64_t{p.inputs} * p.outputs);
    auto input = layout(CUDA_R_16F, p.inputs, p.rows, p.inputs * p.groups, p.groups, p.inputs);
    auto out = layout(CUDA_R_32F, p.outputs, p.rows, p.out.stride, p.groups, p.outputs);
    const float one = 1, zero = 0;
    check_library(library().multiply(static_cast<cublasLtHandle_t>(handle_.get()), &operation, &one, p.weights,
                                     &weights, p.input, &input, &zero, p.out.data, &out, p.out.data, &out, nullptr,
                                     p.workspace, ExpansionBuffers::workspace_bytes,
                                     static_cast<cudaStream_t>(stream.handle())));
}

}  // namespace tandem::ops::gpu
