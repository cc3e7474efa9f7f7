#include "base/system.h"

#include <dlfcn.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#error "mesh supports x86-64 and AArch64"
#endif

enum {
    HUGE_PAGE = 2 << 20,
    LINE_CAPACITY = 1024
};

/* Finds the first line of a kernel file that contains `marker`, and copies what follows the marker. */
static bool read_after(const char *path, const char *marker, char *rest, size_t capacity) {
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return false;
    }
    char line[LINE_CAPACITY];
    const char *found = NULL;
    while (found == NULL && fgets(line, sizeof line, file) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        found = strstr(line, marker);
    }
    if (found != NULL) {
        snprintf(rest, capacity, "%s", found + strlen(marker));
    }
    fclose(file);
    return found != NULL;
}

/* The first two numbers in a cgroup's file; 0 for "max" or for nothing. */
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[2 * LINE_CAPACITY];
    char line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    read_after(path, "", line, sizeof line);
    char *end = NULL;
    numbers[0] = strtoll(line, &end, 10);
    numbers[1] = strtoll(end, NULL, 10);
}

static long long core_quota(const char *folder) {
    long long quota[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[0] <= 0) {
        long long period[2];
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (quota[0] - 1) / quota[1] + 1 : 0;
}

static long long memory_quota(const char *folder) {
    long long quota[2];
    read_numbers(folder, "memory.max", quota);
    if (quota[0] <= 0) {
        read_numbers(folder, "memory.limit_in_bytes", quota);
    }
    return quota[0];
}

/* Lowers `limit` to the quota of this process's cgroup, or of one above it, in the hierarchy at `root`. */
static long long within_cgroup(long long limit, const char *root, const char *marker,
                               long long (*quota_of)(const char *folder)) {
    char folder[LINE_CAPACITY];
    const size_t root_length = (size_t)snprintf(folder, sizeof folder, "%s", root);
    read_after("/proc/self/cgroup", marker, folder + root_length, sizeof folder - root_length);
    for (;;) {
        const long long quota = quota_of(folder);
        limit = quota > 0 && quota < limit ? quota : limit;
        char *last_slash = strrchr(folder + root_length, '/');
        if (last_slash == NULL) {
            return limit;
        }
        *last_slash = '\0';
    }
}

int mesh_count_cores(const cpu_set_t *allowed, const char *folder) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int processor = 0; processor < CPU_SETSIZE; processor++) {
        if (CPU_ISSET(processor, allowed)) {
            char path[LINE_CAPACITY];
            char siblings[LINE_CAPACITY];
            snprintf(path, sizeof path, "%s/cpu%d/topology/thread_siblings_list", folder, processor);
            /* A core goes by the first of its processors. */
            const bool described = read_after(path, "", siblings, sizeof siblings);
            CPU_SET(described ? strtol(siblings, NULL, 10) : processor, &cores);
        }
    }
    return CPU_COUNT(&cores);
}

int mesh_usable_cores(void) {
    cpu_set_t allowed;
    long long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? mesh_count_cores(&allowed, "/sys/devices/system/cpu")
                          : sysconf(_SC_NPROCESSORS_ONLN);
    cores = within_cgroup(cores, "/sys/fs/cgroup", "0::", core_quota);
    cores = within_cgroup(cores, "/sys/fs/cgroup/cpu", "cpuacct:", core_quota);
    return cores > 1 ? (int)cores : 1;
}

uint64_t mesh_usable_memory(void) {
    long long bytes = (long long)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    bytes = within_cgroup(bytes, "/sys/fs/cgroup", "0::", memory_quota);
    return (uint64_t)within_cgroup(bytes, "/sys/fs/cgroup/memory", "memory:", memory_quota);
}

void mesh_processor_name(char *name, size_t capacity) {
    if (!read_after("/proc/cpuinfo", "model name\t: ", name, capacity)) {
        snprintf(name, capacity, "CPU");
    }
}

uint64_t mesh_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static size_t whole_huge_pages(size_t size) {
    return (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

void *mesh_map_memory(size_t size) {
    const size_t length = whole_huge_pages(size);
    char *mapping =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        mesh_set_error("out of memory: cannot map %zu bytes", size);
        return NULL;
    }
    const size_t lead = whole_huge_pages((uintptr_t)mapping) - (uintptr_t)mapping;
    if (lead > 0) {
        munmap(mapping, lead);
    }
    munmap(mapping + lead + length, HUGE_PAGE - lead);
    madvise(mapping + lead, length, MADV_HUGEPAGE); /* a refusal only costs speed */
    return mapping + lead;
}

void mesh_unmap_memory(void *memory, size_t size) {
    munmap(memory, whole_huge_pages(size));
}

mesh_status mesh_start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0) {
        char reason[128];
        return MESH_FAIL(MESH_ERROR_SYSTEM, "cannot start a thread: %s",
                         strerror_r(code, reason, sizeof reason));
    }
    return MESH_OK;
}

void mesh_yield(void) {
    sched_yield();
}

void mesh_sleep_while(atomic_uint *word, unsigned value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void mesh_wake_all(atomic_uint *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

uint64_t mesh_float_mode_enter(void) {
#if defined(__x86_64__)
    const uint64_t before = _mm_getcsr();
    mesh_float_mode_restore(_MM_MASK_MASK);
#else
    uint64_t before = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    mesh_float_mode_restore(0);
#endif
    return before;
}

void mesh_float_mode_restore(uint64_t mode) {
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#else
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
}

mesh_status mesh_load_function(const char *library, const char *name, void *function_pointer) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void *function = handle != NULL ? dlsym(handle, name) : NULL;
    if (function == NULL) {
        mesh_set_error("cannot load %s from %s: %s", name, library, dlerror());
    }
    if (handle != NULL) {
        dlclose(handle);
    }
    memcpy(function_pointer, &function, sizeof function);
    return function != NULL ? MESH_OK : MESH_ERROR_DEVICE;
}
