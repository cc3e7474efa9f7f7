/* Decoding steps, recorded as CUDA graphs. Their kernels read tokens, positions and page tables from the
 * batch in device memory, so one graph serves step after step. */
#include "cuda/host/device.h"

mesh_recording *mesh_cuda_recording_for(mesh_recordings *recordings, const mesh_batch *batch,
                                        mesh_recording_key key) {
    if (key.weights == NULL || !mesh_cuda_decodes(batch) || batch->row_count > MESH_MAX_RECORDED_ROWS ||
        batch->stepwise) {
        return NULL;
    }
    for (int i = 0; i < recordings->count; i++) {
        if (memcmp(&recordings->all[i].key, &key, sizeof key) == 0) {
            return &recordings->all[i];
        }
    }
    /* A key that does not come again is not worth a graph. */
    if (recordings->count < MESH_MAX_RECORDINGS) {
        recordings->all[recordings->count++].key = key;
    }
    return NULL;
}

bool mesh_cuda_finish_recording(mesh_recording *recording, cudaStream_t stream, bool whole) {
    cudaGraph_t graph = NULL;
    if (cudaStreamEndCapture(stream, &graph) != cudaSuccess || !whole ||
        cudaGraphInstantiateWithFlags(&recording->graph, graph, 0) != cudaSuccess) {
        recording->graph = NULL;
        cudaGetLastError(); /* so that a later call does not report it */
    }
    if (graph != NULL) {
        cudaGraphDestroy(graph);
    }
    return recording->graph != NULL;
}

void mesh_cuda_close_recordings(mesh_recordings *recordings) {
    for (int i = 0; i < recordings->count; i++) {
        if (recordings->all[i].graph != NULL) {
            cudaGraphExecDestroy(recordings->all[i].graph);
        }
    }
}
