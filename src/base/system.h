/* The machine: cores, memory, waiting and the floating-point mode. With file.h, this holds all of the
 * library's system calls. */
#ifndef MESH_BASE_SYSTEM_H
#define MESH_BASE_SYSTEM_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "mesh/status.h"

/* Within the process's affinity mask and its cgroup's quota. The hardware threads of one core count once. */
int mesh_usable_cores(void);

/* How many cores the `allowed` processors lie on, by the kernel's description in `folder`. */
int mesh_count_cores(const cpu_set_t *allowed, const char *folder);

/* Within its cgroup's limit. */
uint64_t mesh_usable_memory(void);

void mesh_processor_name(char *name, size_t capacity);
uint64_t mesh_nanoseconds(void);

/* Zeroed memory, in huge pages where the kernel grants them. NULL, with the message set, on failure. */
void *mesh_map_memory(size_t size);
void mesh_unmap_memory(void *memory, size_t size);

/* The new thread blocks every signal, so that the host's handlers run on the host's threads. */
mesh_status mesh_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);
void mesh_yield(void);

/* Sleeps while `*word` is `value`. It may return early. */
void mesh_sleep_while(atomic_uint *word, unsigned value);
void mesh_wake_all(atomic_uint *word);

/* Sets rounding to nearest with subnormals kept and no traps, and returns the mode to restore. */
uint64_t mesh_float_mode_enter(void);
void mesh_float_mode_restore(uint64_t mode);

/* Loads a shared library for the rest of the process's life, and finds a function in it. */
mesh_status mesh_load_function(const char *library, const char *name, void *function_pointer);

#endif
