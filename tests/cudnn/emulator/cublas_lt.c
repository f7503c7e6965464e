// The few functions of cuBLASLt that need a GPU and that cuDNN calls while it plans.
#include <stdlib.h>
#include <string.h>

enum { HANDLE_BYTES = 1 << 16, HEURISTIC_RESULT_BYTES = 96 };

int cublasLtCreate(void** handle) {
    *handle = calloc(1, HANDLE_BYTES);
    return 0;
}

int cublasLtDestroy(void* handle) {
    free(handle);
    return 0;
}

// One algorithm, which succeeds and needs no workspace.
int cublasLtMatmulAlgoGetHeuristic(void* handle, void* operation, void* a, void* b, void* c, void* d,
                                   void* preference, int capacity, void* results, int* count) {
    memset(results, 0, HEURISTIC_RESULT_BYTES);
    *count = 1;
    return 0;
}
