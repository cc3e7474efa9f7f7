/* The CUDA backend's decisions that need no GPU: which calls it defers, and which steps share a recording. */
#include "cuda/host/device.h"
#include "support/runner.h"

enum {
    WIDTH = 64,
    INNER_WIDTH = 256,
    CALLS_PER_LAYER = 5
};

static float residual[WIDTH], qkv[3 * WIDTH], attended[WIDTH], hidden[INNER_WIDTH], gains[WIDTH];

#define ROWS(array) ((mesh_rows){(array), sizeof(array) / sizeof(float), sizeof(array) / sizeof(float)})

static const mesh_launch one_row = {
    .config = {.layers = 20, .heads = 1, .width = WIDTH, .inner_width = INNER_WIDTH, .context_length = 128},
    .batch = {.row_count = 1, .defers = true},
    .mailbox_floats = 1 << 20};

static mesh_deferred_call linear_call(mesh_rows input, mesh_rows output, mesh_epilogue epilogue, int layer) {
    return (mesh_deferred_call){.linear = {.input = input,
                                           .output = output,
                                           .rows = 1,
                                           .norm = {.gain = input.data == residual ? gains : NULL},
                                           .weights = {.inputs = input.width, .outputs = output.width},
                                           .epilogue = epilogue,
                                           .layer = layer}};
}

/* Call number `index` of the forward pass. */
static mesh_deferred_call usual_call(int index) {
    const int layer = index / CALLS_PER_LAYER;
    const mesh_deferred_call calls[CALLS_PER_LAYER] = {
        linear_call(ROWS(residual), ROWS(qkv), MESH_APPEND, layer),
        {.is_attention = true, .attention = {.qkv = ROWS(qkv), .output = ROWS(attended), .layer = layer}},
        linear_call(ROWS(attended), ROWS(residual), MESH_ADD, layer),
        linear_call(ROWS(residual), ROWS(hidden), MESH_ACTIVATE, layer),
        linear_call(ROWS(hidden), ROWS(residual), MESH_ADD, layer)};
    return calls[index % CALLS_PER_LAYER];
}

static bool is_deferred_after(int usual_calls, const mesh_launch *launch, mesh_deferred_call call) {
    mesh_deferred deferred = {0};
    for (int i = 0; i < usual_calls; i++) {
        const mesh_deferred_call usual = usual_call(i);
        ck_assert(mesh_cuda_defer(&deferred, launch, &usual));
    }
    const bool accepted = mesh_cuda_defer(&deferred, launch, &call);
    ck_assert_int_eq(deferred.count, usual_calls + accepted);
    return accepted;
}

START_TEST(the_forward_pass_is_deferred_up_to_the_limits) {
    ck_assert(
        is_deferred_after(MESH_MAX_DEFERRED_CALLS - 1, &one_row, usual_call(MESH_MAX_DEFERRED_CALLS - 1)));
    ck_assert(!is_deferred_after(MESH_MAX_DEFERRED_CALLS, &one_row, usual_call(MESH_MAX_DEFERRED_CALLS)));
    mesh_launch launch = one_row;
    launch.mailbox_floats = 3 * WIDTH + mesh_parts_box_floats(&launch.config);
    ck_assert(!is_deferred_after(2, &launch, usual_call(2)));
    launch.batch.defers = false;
    ck_assert(!is_deferred_after(0, &launch, usual_call(0)));
}
END_TEST

START_TEST(a_launch_of_the_forward_pass_has_room_for_mailboxes_that_do_not_overlap) {
    mesh_launch launch = one_row;
    launch.mailbox_floats = mesh_cuda_mailbox_floats(&launch.config);
    mesh_deferred deferred = {0};
    int inboxes_end = 0;
    int parts_start = 0;
    for (int i = 0; i < MESH_MAX_DEFERRED_CALLS; i++) {
        const mesh_deferred_call call = usual_call(i);
        ck_assert(mesh_cuda_defer(&deferred, &launch, &call));
        ck_assert_int_eq(deferred.calls[i].inbox, inboxes_end);
        const int width = call.is_attention ? call.attention.qkv.width : call.linear.input.width;
        inboxes_end += i > 0 ? mesh_outbox_floats(width) : 0;
        if (call.is_attention) {
            parts_start += mesh_parts_box_floats(&launch.config);
            ck_assert_int_eq(deferred.calls[i].parts_box, parts_start);
        }
    }
    ck_assert_int_eq(deferred.inbox_floats, inboxes_end);
    ck_assert_int_le(inboxes_end + parts_start, launch.mailbox_floats);
}
END_TEST

START_TEST(other_wiring_is_not_deferred) {
    ck_assert_msg(!is_deferred_after(0, &one_row, usual_call(1)), "attention without its key and value");
    ck_assert_msg(!is_deferred_after(1, &one_row, usual_call(6)), "attention in another layer");
    ck_assert_msg(!is_deferred_after(2, &one_row, usual_call(3)), "an input that is not the last output");
    ck_assert_msg(!is_deferred_after(6, &one_row, linear_call(ROWS(qkv), ROWS(hidden), MESH_STORE, 1)),
                  "columns that went to the cache");
    ck_assert_msg(!is_deferred_after(4, &one_row, linear_call(ROWS(hidden), ROWS(attended), MESH_ADD, 0)),
                  "adding to what attention wrote");
    mesh_deferred_call call = usual_call(2);
    call.linear.weights.dtype = MESH_Q8;
    ck_assert_msg(!is_deferred_after(2, &one_row, call), "another type of matrix");
    call.linear.weights.centers = gains;
    ck_assert_msg(!is_deferred_after(0, &one_row, call), "centers without a norm");
    call = usual_call(4);
    call.linear.weights.inputs = INNER_WIDTH + 1;
    ck_assert_msg(!is_deferred_after(0, &one_row, call), "more inputs than the model has");
}
END_TEST

START_TEST(the_calls_of_a_launch_have_the_same_rows) {
    mesh_launch launch = one_row;
    launch.batch.row_count = 3;
    ck_assert_msg(!is_deferred_after(1, &launch, usual_call(1)), "attention for rows that were not appended");
    mesh_deferred deferred = {0};
    mesh_deferred_call calls[] = {usual_call(0), usual_call(1), usual_call(2)};
    calls[0].linear.rows = 4;
    ck_assert_msg(!mesh_cuda_defer(&deferred, &launch, &calls[0]), "more rows than the batch has");
    calls[0].linear.rows = 3;
    ck_assert(mesh_cuda_defer(&deferred, &launch, &calls[0]));
    calls[1].attention.logit_rows_only = true;
    launch.batch.logit_request_count = 2;
    ck_assert_msg(!mesh_cuda_defer(&deferred, &launch, &calls[1]), "attention for only some rows");
    launch.batch.logit_request_count = 3;
    ck_assert(mesh_cuda_defer(&deferred, &launch, &calls[1]));
    ck_assert_msg(!mesh_cuda_defer(&deferred, &launch, &calls[2]), "fewer rows than the call before");
    calls[2].linear.rows = 3;
    calls[2].linear.weights.dtype = MESH_F16;
    ck_assert(mesh_cuda_defer(&deferred, &launch, &calls[2]));
}
END_TEST

START_TEST(a_step_is_not_deferred_if_it_shares_a_page_that_it_writes) {
    void *pages[] = {residual, qkv, residual, hidden};
    mesh_span spans[] = {{.rows = 2, .first_position = MESH_PAGE, .page_table = 0},
                         {.rows = 1, .first_position = MESH_PAGE, .page_table = 2}};
    const mesh_batch batch = {.spans = spans, .pages = pages, .row_count = 3, .span_count = 2};
    ck_assert(!mesh_cuda_may_defer(&(mesh_launch){.deferred_rows = 2}, &batch));
    ck_assert(mesh_cuda_may_defer(&(mesh_launch){.deferred_rows = 3}, &batch));
    spans[0].first_position = MESH_PAGE - 2;
    ck_assert(!mesh_cuda_may_defer(&(mesh_launch){.deferred_rows = 3}, &batch));
}
END_TEST

START_TEST(a_recording_serves_only_its_own_key) {
    static mesh_recordings recordings;
    const mesh_batch decoding = {.row_count = 2, .span_count = 2, .logit_request_count = 2};
    const mesh_recording_key keys[] = {{residual, {.row_count = 2}},
                                       {hidden, {.row_count = 2}},
                                       {residual, {.row_count = 2, .token_class = (const uint8_t *)gains}}};
    for (int i = 0; i < 3; i++) {
        ck_assert_ptr_null(mesh_cuda_recording_for(&recordings, &decoding, keys[i]));
    }
    for (int i = 0; i < 3; i++) {
        ck_assert_ptr_eq(mesh_cuda_recording_for(&recordings, &decoding, keys[i]), &recordings.all[i]);
    }
    const mesh_batch prompt = {.row_count = 2, .span_count = 1, .logit_request_count = 1};
    ck_assert_ptr_null(mesh_cuda_recording_for(&recordings, &prompt, keys[0]));
}
END_TEST

int main(void) {
    Suite *suite = suite_create("cuda host");
    TCase *cases = tcase_create("decisions");
    tcase_add_test(cases, the_forward_pass_is_deferred_up_to_the_limits);
    tcase_add_test(cases, a_launch_of_the_forward_pass_has_room_for_mailboxes_that_do_not_overlap);
    tcase_add_test(cases, other_wiring_is_not_deferred);
    tcase_add_test(cases, the_calls_of_a_launch_have_the_same_rows);
    tcase_add_test(cases, a_step_is_not_deferred_if_it_shares_a_page_that_it_writes);
    tcase_add_test(cases, a_recording_serves_only_its_own_key);
    suite_add_tcase(suite, cases);
    return run_suite(suite);
}
