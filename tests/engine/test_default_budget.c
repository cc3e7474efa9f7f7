/* The defaults that depend on the machine: the budget of the KV cache, and the number of threads. */
#include <sys/stat.h>

#include "base/backend.h"
#include "base/system.h"
#include "subject.h"
#include "support/scratch.h"

static uint64_t memory;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses this name. */
uint64_t __wrap_mesh_usable_memory(void);

uint64_t __wrap_mesh_usable_memory(void) {
    return memory;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static uint64_t pages_within(const mesh_model *model, uint64_t bytes) {
    memory = bytes;
    mesh_context *context = open_context(model, (mesh_context_options){.threads = 1});
    const uint64_t pages = mesh_context_describe(context)->page_budget;
    mesh_context_close(context);
    return pages;
}

START_TEST(the_budget_comes_from_what_the_weights_leave) {
    mesh_model *model = open_model(seeded_model("tiny", MESH_F32), &subject);
    const mesh_model_info *info = mesh_model_describe(model);
    const uint64_t page = info->page_bytes;
    const uint64_t one_context = (uint64_t)mesh_divide_up(info->context_length, MESH_PAGE);
    ck_assert_uint_gt(info->weight_bytes, 4 * one_context * page);
    ck_assert_uint_eq(pages_within(model, 4000 * page), 1000);
    ck_assert_uint_eq(pages_within(model, info->weight_bytes + 2 * (one_context + 1) * page),
                      one_context + 1);
    ck_assert_uint_eq(pages_within(model, info->weight_bytes + page), one_context);
    ck_assert_uint_eq(pages_within(model, info->weight_bytes - 1), one_context);
    mesh_model_close(model);
}
END_TEST

START_TEST(the_hardware_threads_of_a_core_count_once) {
    static const char *const siblings[] = {"0,4\n", "1,5\n", "2-3\n", "2-3\n", "0,4\n", "1,5\n", "6\n"};
    const scratch_path folder = scratch_folder();
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    for (int i = 0; i < 7; i++) {
        const scratch_path processor = scratch_join(folder.text, (char[]){'c', 'p', 'u', (char)('0' + i), 0});
        const scratch_path topology = scratch_join(processor.text, "topology");
        ck_assert(mkdir(processor.text, 0700) == 0 && mkdir(topology.text, 0700) == 0);
        scratch_write(topology.text, "thread_siblings_list", siblings[i], strlen(siblings[i]));
        CPU_SET(i, &allowed);
    }
    ck_assert_int_eq(mesh_count_cores(&allowed, folder.text), 4);
    CPU_CLR(0, &allowed);
    CPU_CLR(6, &allowed);
    ck_assert_int_eq(mesh_count_cores(&allowed, folder.text), 3);
    CPU_SET(7, &allowed); /* which is not described */
    ck_assert_int_eq(mesh_count_cores(&allowed, folder.text), 4);
}
END_TEST

int main(int argc, char **argv) {
    Suite *suite = suite_create("default budget");
    TCase *cases = tcase_create("memory");
    tcase_add_test(cases, the_budget_comes_from_what_the_weights_leave);
    tcase_add_test(cases, the_hardware_threads_of_a_core_count_once);
    suite_add_tcase(suite, cases);
    return run_on_subject(argc, argv, suite);
}
