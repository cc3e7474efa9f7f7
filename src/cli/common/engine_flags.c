#include "cli/common/engine_flags.h"

void cli_add_model_flags(cli_command *command, cli_engine_flags *flags) {
    flags->model = "gpt2";
    flags->sparse_pages = CLI_DENSE;
    const cli_flag table[] = {
        {"--model", "DIR|NAME",
         "a model folder, or a Hugging Face name to find in the cache or download (default gpt2)",
         .text = &flags->model, .given = &flags->model_given},
        {"--revision", "REV", "with a name: a branch, tag or commit; the same as NAME@REV",
         .text = &flags->revision},
        {"--json", NULL, "print JSON, one object a line", .on = &flags->json},
    };
    cli_add_flags(command, "General", table, MESH_COUNT(table));
}

void cli_add_engine_flags(cli_command *command, cli_engine_flags *flags) {
    const cli_flag table[] = {
        {"--backend", "NAME", "cpu (default), cuda, ref, or blas, which is not exact",
         .text = &flags->backend},
        {"--isa", "NAME",
         "avx512, avx2, neon or scalar (default: the best here); or with given integer instructions, amx, "
         "avx512-vnni, avx-vnni, avx2-plain, neon-dot or neon-plain",
         .text = &flags->isa},
        {"--offload", "LIST", "run some of linear,attention,norm,vocab on the GPU, and the rest on the CPU",
         .text = &flags->offload},
        {"--precision", "f32|i8|q8",
         "the arithmetic (default f32); i8 is the fastest, and each has its own digests",
         .text = &flags->precision},
        {"--draft", "none|lazy|auto",
         "guess tokens ahead and check them: faster, with the same results. lazy starts once that should "
         "pay, "
         "and is the default of mesh-gen and mesh-serve",
         .text = &flags->draft},
        {"--sparse-pages", "K",
         "attend only to the first 64-token page, the last two and K others; changes results",
         .integer = &flags->sparse_pages, .highest = 1 << 20},
        {"--threads", "N", "CPU threads (default: one a core)", .integer = &flags->threads,
         .highest = INT32_MAX},
        {"--device", "N", "which GPU (default 0)", .integer = &flags->device, .highest = INT32_MAX},
        {"--portable-gpu", NULL, "use only what every supported GPU has", .on = &flags->portable_gpu},
        {"--cache-mb", "N",
         "MiB for the KV cache (default: half of what the weights leave, up to a quarter of the host's "
         "memory)",
         .integer = &flags->cache_mb, .lowest = 1, .highest = INT32_MAX},
        {"--batch-size", "N", "the most sequences in one step", .integer = &flags->batch_size, .lowest = 1,
         .highest = INT32_MAX},
        {"--batch-tokens", "N", "the most tokens in one step", .integer = &flags->batch_tokens, .lowest = 1,
         .highest = INT32_MAX},
    };
    cli_add_flags(command, "Engine", table, MESH_COUNT(table));
}
