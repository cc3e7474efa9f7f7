#include "simd/isa.h"

#include "base/error.h"

typedef struct candidate {
    mesh_isa isa;
    bool (*is_present)(void);
} candidate;

static bool always(void) {
    return true;
}

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct cpuid_leaf {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

/* Zeros if the processor has no such leaf. */
static cpuid_leaf cpuid(unsigned number, unsigned subleaf) {
    cpuid_leaf leaf = {0};
    __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           (cpuid(1, 0).ecx & bit_F16C) != 0;
}

static bool has_avx_vnni(void) {
    return has_avx2() && (cpuid(7, 1).eax & bit_AVXVNNI) != 0;
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

/* Zen 4 is of the same family, and has AVX-512. */
static bool is_zen3(void) {
    const unsigned signature = cpuid(1, 0).eax;
    const unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
    return __builtin_cpu_is("amd") && family == 0x19 && has_avx2() && !has_avx512();
}

static bool has_avx512_vnni(void) {
    return has_avx512() && __builtin_cpu_supports("avx512vnni");
}

/* Linux lets a process use the tile registers only once it has asked, since they enlarge its signal frames.
 */
static bool obtain_amx(void) {
    enum {
        AMX_TILE_AND_INT8 = 3 << 24,
        REQUEST_PERMISSION = 0x1023, /* ARCH_REQ_XCOMP_PERM, which older headers lack */
        TILE_DATA = 18
    };
    return has_avx512_vnni() && (cpuid(7, 0).edx & AMX_TILE_AND_INT8) == AMX_TILE_AND_INT8 &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

/* Best first. A name stands for the first of its candidates that is present. */
static const candidate candidates[] = {
    {{"amx", &mesh_avx512_kernels, &mesh_q8_avx512_vnni_kernel, &mesh_i8_amx_kernel}, obtain_amx},
    {{"avx512", &mesh_avx512_kernels, &mesh_q8_avx512_vnni_kernel, &mesh_i8_avx512_vnni_kernel},
     has_avx512_vnni},
    {{"avx512", &mesh_avx512_kernels, &mesh_q8_avx2_kernel, &mesh_i8_avx2_kernel}, has_avx512},
    {{"avx2", &mesh_avx2_kernels, &mesh_q8_avx_vnni_kernel, &mesh_i8_avx_vnni_kernel}, has_avx_vnni},
    {{"avx2", &mesh_avx2_streaming_kernels, &mesh_q8_avx2_kernel, &mesh_i8_avx2_kernel}, is_zen3},
    {{"avx2", &mesh_avx2_kernels, &mesh_q8_avx2_kernel, &mesh_i8_avx2_kernel}, has_avx2},
    {{"scalar", NULL, NULL, NULL}, always},
    {{"avx512-vnni", &mesh_avx512_kernels, &mesh_q8_avx512_vnni_kernel, &mesh_i8_avx512_vnni_kernel},
     has_avx512_vnni},
    {{"avx-vnni", &mesh_avx2_kernels, &mesh_q8_avx_vnni_kernel, &mesh_i8_avx_vnni_kernel}, has_avx_vnni},
    {{"avx2-plain", &mesh_avx2_streaming_kernels, &mesh_q8_avx2_kernel, &mesh_i8_avx2_kernel}, has_avx2},
};
#else
#include <sys/auxv.h>

static bool has_neon_dot(void) {
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
}

static const candidate candidates[] = {
    {{"neon", &mesh_neon_kernels, &mesh_q8_neon_dot_kernel, &mesh_i8_neon_dot_kernel}, has_neon_dot},
    {{"neon", &mesh_neon_kernels, &mesh_q8_neon_kernel, &mesh_i8_neon_kernel}, always},
    {{"scalar", NULL, NULL, NULL}, always},
    {{"neon-dot", &mesh_neon_kernels, &mesh_q8_neon_dot_kernel, &mesh_i8_neon_dot_kernel}, has_neon_dot},
    {{"neon-plain", &mesh_neon_kernels, &mesh_q8_neon_kernel, &mesh_i8_neon_kernel}, always},
};
#endif

static mesh_status refuse(const char *name) {
    static const char *const known[] = {"avx512",   "avx2",       "neon",     "amx",       "avx512-vnni",
                                        "avx-vnni", "avx2-plain", "neon-dot", "neon-plain"};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (strcmp(name, known[i]) == 0) {
            return MESH_FAIL(MESH_ERROR_DEVICE, "this processor does not have the instruction set %s%s", name,
                             strcmp(name, "amx") == 0 ? ", or the operating system withholds it" : "");
        }
    }
    return MESH_FAIL(MESH_ERROR_ARGUMENT,
                     "unknown isa \"%s\": choose avx512, avx2, neon or scalar, or one of amx, avx512-vnni, "
                     "avx-vnni, avx2-plain, neon-dot and neon-plain",
                     name);
}

mesh_status mesh_choose_isa(const char *name, mesh_matrix_type matrix_type, mesh_isa *isa) {
    for (const candidate *c = candidates; c < candidates + sizeof candidates / sizeof *candidates; c++) {
        /* Permission for AMX changes the whole process, so it is sought only where it serves. */
        const bool is_wanted = name != NULL
                                   ? strcmp(name, c->isa.name) == 0
                                   : matrix_type == MESH_MATRIX_I8 || strcmp(c->isa.name, "amx") != 0;
        if (is_wanted && c->is_present()) {
            *isa = c->isa;
            return MESH_OK;
        }
    }
    return refuse(name != NULL ? name : "scalar");
}
