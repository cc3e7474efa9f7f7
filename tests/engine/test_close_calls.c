/* The `cpu` backend says which of the draft model's guesses are close calls. */
#include "rig.h"
#include "simd/kernels.h"

enum {
    VOCABULARY = 100,
    WINNER = 97,
    RIVAL = 3
};

static const struct {
    float temperature;
    float gap; /* between the winner and its rival, in MESH_CLOSE_GAP */
    bool is_guess;
    bool is_close_call;
} cases[] = {
    {0, 0.9f, true, true},     {0, 1.1f, true, false}, {0, 0.1f, false, false}, {0.5f, 0.9f, true, true},
    {0.5f, 1.1f, true, false}, {4, 0.9f, true, true},  {4, 1.1f, true, false},
};

START_TEST(a_guess_is_close_if_another_token_nearly_wins) {
    const mesh_config config = {
        .layers = 1, .heads = 1, .width = 1, .inner_width = 1, .context_length = 1, .vocabulary = VOCABULARY};
    mesh_backend *backend = NULL;
    ASSERT_OK(mesh_cpu_open(&config, NULL, &backend));
    rig *r = rig_open(backend, 1, 1);
    rig_add_rows(r, rig_add_page_table(r, 1), 0, 1, 1);
    mesh_logit_request *request = &r->logit_requests[0];
    request->is_guess = cases[_i].is_guess;
    request->sampling.temperature = cases[_i].temperature;
    for (request->noise_key = 0; request->noise_key < 20; request->noise_key++) {
        /* These logits cancel the noise. */
        float logits[VOCABULARY];
        for (int token = 0; token < VOCABULARY; token++) {
            const float behind = token == WINNER ? 0 : token == RIVAL ? cases[_i].gap * MESH_CLOSE_GAP : 200;
            logits[token] = -behind - cases[_i].temperature * mesh_noise(request->noise_key, token);
        }
        const mesh_rows row = rig_rows(r, 1, VOCABULARY, logits);
        rig_begin(r);
        r->table->reduce(r->stream, row, 0, 1);
        const mesh_answer *answer = rig_end(r);
        ck_assert_int_eq(answer->choice, WINNER);
        ck_assert_int_eq(answer->is_close_call, cases[_i].is_close_call);
    }
    rig_close(r);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("close calls");
    TCase *all = tcase_create("cpu");
    tcase_add_loop_test(all, a_guess_is_close_if_another_token_nearly_wins, 0, sizeof cases / sizeof *cases);
    suite_add_tcase(suite, all);
    return run_suite(suite);
}
