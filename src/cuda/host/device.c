/* Finding a GPU, and the plain uses of it: errors, the current context and memory. */
#include "cuda/host/device.h"

#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/system.h"

enum {
    OLDEST_ARCHITECTURE = 75,
    PORTABLE_SHARED_BYTES = 64 << 10
};

mesh_status mesh_cuda_status(cudaError_t error, const char *action) {
    if (error == cudaSuccess) {
        return MESH_OK;
    }
    cudaGetLastError(); /* so that a later call does not report it again */
    if (error == cudaErrorMemoryAllocation) {
        return MESH_FAIL(MESH_ERROR_MEMORY, "out of GPU memory: cannot %s", action);
    }
    return MESH_FAIL(MESH_ERROR_DEVICE, "the GPU failed to %s: %s (%s)", action, cudaGetErrorString(error),
                     cudaGetErrorName(error));
}

static mesh_status find_device(mesh_cuda_backend *backend, int device) {
    if (mesh_load_function("libcuda.so.1", "cuCtxGetCurrent", &backend->get_context) != MESH_OK ||
        mesh_load_function("libcuda.so.1", "cuCtxSetCurrent", &backend->set_context) != MESH_OK) {
        return MESH_FAIL(MESH_ERROR_DEVICE,
                         "the cuda backend needs an NVIDIA driver, and none is installed (%s)",
                         mesh_last_error());
    }
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorInsufficientDriver) {
        return MESH_FAIL(MESH_ERROR_DEVICE,
                         "the NVIDIA driver is too old for CUDA %d.%d, which mesh was built with",
                         CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    }
    if (error != cudaSuccess) {
        return MESH_FAIL(MESH_ERROR_DEVICE, "the cuda backend finds no GPU: %s", cudaGetErrorString(error));
    }
    if (device >= count) {
        return MESH_FAIL(MESH_ERROR_DEVICE, "there is no GPU %d: this machine has %d, counted from 0", device,
                         count);
    }
    return MESH_OK;
}

static mesh_status choose_kernels(mesh_cuda_backend *backend, int device, bool portable) {
    struct cudaDeviceProp properties;
    MESH_TRY(mesh_cuda_status(cudaGetDeviceProperties(&properties, device), "describe itself"));
    const int architecture = 10 * properties.major + properties.minor;
    if (architecture < OLDEST_ARCHITECTURE) {
        return MESH_FAIL(MESH_ERROR_DEVICE, "%s is sm_%d; mesh needs sm_%d or later", properties.name,
                         architecture, OLDEST_ARCHITECTURE);
    }
    mesh_launch *launch = &backend->launch;
    launch->multiprocessors = properties.multiProcessorCount;
    launch->shared_bytes = (int)properties.sharedMemPerBlockOptin;
    launch->hopper = launch->has_clusters = architecture >= 90;
    launch->has_wgmma = architecture == 90;
    backend->kernels = &mesh_native_kernels;
    if (portable || backend->kernels->prepare(launch->shared_bytes) != cudaSuccess) {
        cudaGetLastError(); /* the native set has no code for this GPU */
        launch->shared_bytes = PORTABLE_SHARED_BYTES;
        launch->hopper = launch->has_clusters = launch->has_wgmma = false;
        backend->kernels = &mesh_portable_kernels;
        MESH_TRY(mesh_cuda_status(backend->kernels->prepare(launch->shared_bytes), "load mesh's kernels"));
    }
    if (launch->hopper) {
        MESH_TRY(mesh_load_function("libcuda.so.1", "cuTensorMapEncodeTiled", &launch->encode_tensor_map));
    }
    snprintf(backend->base.device, sizeof backend->base.device, "%.100s (sm_%d%s)", properties.name,
             architecture, backend->kernels == &mesh_portable_kernels ? ", portable kernels" : "");
    return mesh_cuda_status(cudaStreamCreateWithFlags(&launch->stream, cudaStreamNonBlocking),
                            "make a stream");
}

mesh_status mesh_cuda_attach(mesh_cuda_backend *backend, int device, bool portable) {
    MESH_TRY(find_device(backend, device));
    void *host_context = NULL;
    backend->get_context(&host_context);
    mesh_status status = mesh_cuda_status(cudaSetDevice(device), "start");
    if (status == MESH_OK && backend->get_context(&backend->context) != 0) {
        status = MESH_FAIL(MESH_ERROR_DEVICE, "the GPU failed to start: it has no context");
    }
    status = status == MESH_OK ? choose_kernels(backend, device, portable) : status;
    backend->set_context(host_context);
    return status;
}

/* If either driver call fails, so does the runtime call that follows, and that one is checked. */
void *mesh_cuda_enter(const mesh_cuda_backend *backend) {
    void *host_context = NULL;
    backend->get_context(&host_context);
    if (host_context != backend->context) {
        backend->set_context(backend->context);
    }
    return host_context;
}

void mesh_cuda_leave(const mesh_cuda_backend *backend, void *host_context) {
    if (host_context != backend->context) {
        backend->set_context(host_context);
    }
}

mesh_status mesh_cuda_allocate(mesh_device_memory *memory, cudaStream_t stream, size_t size, void *pointer) {
    if (!mesh_reserve(&memory->blocks, &memory->capacity, memory->count + 1, sizeof(void *))) {
        return MESH_ERROR_MEMORY;
    }
    char action[64];
    snprintf(action, sizeof action, "allocate %zu bytes", size);
    void *block = NULL;
    MESH_TRY(mesh_cuda_status(cudaMalloc(&block, size), action));
    memory->blocks[memory->count++] = block;
    memcpy(pointer, &block, sizeof block);
    return mesh_cuda_status(cudaMemsetAsync(block, 0, size, stream), "clear memory");
}

/* Closing cannot fail: what a broken device will not free goes with its context. */
void mesh_cuda_release(mesh_device_memory *memory) {
    for (size_t i = 0; i < memory->count; i++) {
        cudaFree(memory->blocks[i]);
    }
    free(memory->blocks);
    *memory = (mesh_device_memory){0};
}
