/* What released programs rely on: every constant, field and function of the public headers, on a 64-bit
 * machine. A change to a line here breaks them. Add lines for what is new; a size may grow only where the
 * header says that the struct can gain fields. */
#include <mesh/mesh.h>

#define HAS_TYPE(expression, ...) __builtin_types_compatible_p(__typeof__(expression), __VA_ARGS__)

#define VALUE(name, value) _Static_assert((name) == (value), #name " has changed")

#define FIELD(type, name, offset, ...)                                                                       \
    _Static_assert(offsetof(type, name) == (offset) && HAS_TYPE(((type *)0)->name, __VA_ARGS__),             \
                   #type "." #name " has changed")

/* The variable makes the linker look for the symbol. */
#define FUNCTION(name, ...)                                                                                  \
    _Static_assert(HAS_TYPE(&(name), __VA_ARGS__), #name " has changed");                                    \
    void (*const released_##name)(void) = (void (*)(void))(name)

VALUE(MESH_OK, 0);
VALUE(MESH_ERROR_ARGUMENT, 1);
VALUE(MESH_ERROR_NOT_FOUND, 2);
VALUE(MESH_ERROR_FORMAT, 3);
VALUE(MESH_ERROR_UNSUPPORTED, 4);
VALUE(MESH_ERROR_LIMIT, 5);
VALUE(MESH_ERROR_NUMERIC, 6);
VALUE(MESH_ERROR_MEMORY, 7);
VALUE(MESH_ERROR_DEVICE, 8);
VALUE(MESH_ERROR_SYSTEM, 9);
VALUE(MESH_ERROR_CANCELLED, 10);

VALUE(MESH_TOKENIZE_PLAIN, 1);
VALUE(MESH_TOKENIZE_CONTINUATION, 2);

VALUE(MESH_POINT_EMBEDDING, 0);
VALUE(MESH_POINT_ATTENTION_NORM, 1);
VALUE(MESH_POINT_QKV, 2);
VALUE(MESH_POINT_ATTENTION, 3);
VALUE(MESH_POINT_ATTENTION_RESIDUAL, 4);
VALUE(MESH_POINT_MLP_NORM, 5);
VALUE(MESH_POINT_MLP_ACTIVATION, 6);
VALUE(MESH_POINT_BLOCK_OUTPUT, 7);
VALUE(MESH_POINT_FINAL_NORM, 8);
VALUE(MESH_POINT_LOGITS, 9);
VALUE(MESH_POINT_ATTENTION_WEIGHTS, 10);

VALUE(MESH_POOLING_MEAN, 0);
VALUE(MESH_POOLING_LAST, 1);

VALUE(MESH_FINISH_NONE, 0);
VALUE(MESH_FINISH_LENGTH, 1);
VALUE(MESH_FINISH_EOS, 2);
VALUE(MESH_FINISH_STOP, 3);
VALUE(MESH_FINISH_CONTEXT_FULL, 4);
VALUE(MESH_FINISH_ERROR, 5);

VALUE(MESH_VERDICT_NONE, 0);
VALUE(MESH_VERDICT_SAME, 1);
VALUE(MESH_VERDICT_DIFFERENT_MODEL, 2);
VALUE(MESH_VERDICT_DIFFERENT_TOKENS, 3);
VALUE(MESH_VERDICT_DIFFERENT_DIGEST, 4);
VALUE(MESH_VERDICT_DIFFERENT_TEXT, 5);
VALUE(MESH_VERDICT_DIFFERENT_SCORES, 6);
VALUE(MESH_RECORD_SETTINGS, 1);
VALUE(MESH_RECORD_RUN, 2);

VALUE(MESH_WARNING_NOT_UTF8, 1);
VALUE(MESH_WARNING_CR_LINE_ENDS, 2);
VALUE(MESH_WARNING_MISSING_SPACE, 4);
VALUE(MESH_WARNING_EARLY_SPACE, 8);

VALUE(MESH_TRUNCATE_NONE, 0);
VALUE(MESH_TRUNCATE_FOR_STEPS, SIZE_MAX);
VALUE(MESH_SCORE_NONE, SIZE_MAX);
VALUE(MESH_MAX_TOP, 64);
VALUE(MESH_MAX_BEAMS, 32);
VALUE(MESH_ALL + 1, 0);

FIELD(mesh_encoding, count, 0, size_t);
FIELD(mesh_encoding, tokens, 8, const int32_t *);
FIELD(mesh_encoding, offsets, 16, const size_t *);
VALUE(sizeof(mesh_encoding), 24);

FIELD(mesh_model_options, size, 0, size_t);
FIELD(mesh_model_options, backend, 8, const char *);
FIELD(mesh_model_options, isa, 16, const char *);
FIELD(mesh_model_options, offload, 24, const char *);
FIELD(mesh_model_options, precision, 32, const char *);
FIELD(mesh_model_options, device, 40, int32_t);
FIELD(mesh_model_options, threads, 44, int32_t);
FIELD(mesh_model_options, portable_gpu, 48, bool);
FIELD(mesh_model_options, on_progress, 56, bool (*)(void *, double));
FIELD(mesh_model_options, user, 64, void *);
FIELD(mesh_model_options, draft, 72, const char *);
FIELD(mesh_model_options, sparse, 80, bool);
FIELD(mesh_model_options, sparse_pages, 84, int32_t);
VALUE(sizeof(mesh_model_options), 88);

FIELD(mesh_model_info, folder, 0, const char *);
FIELD(mesh_model_info, backend, 8, const char *);
FIELD(mesh_model_info, isa, 16, const char *);
FIELD(mesh_model_info, offload, 24, const char *);
FIELD(mesh_model_info, device, 32, const char *);
FIELD(mesh_model_info, precision, 40, const char *);
FIELD(mesh_model_info, activation, 48, const char *);
FIELD(mesh_model_info, exact, 56, bool);
FIELD(mesh_model_info, layers, 60, int32_t);
FIELD(mesh_model_info, heads, 64, int32_t);
FIELD(mesh_model_info, width, 68, int32_t);
FIELD(mesh_model_info, inner_width, 72, int32_t);
FIELD(mesh_model_info, context_length, 76, int32_t);
FIELD(mesh_model_info, vocabulary, 80, int32_t);
FIELD(mesh_model_info, bos_token, 84, int32_t);
FIELD(mesh_model_info, eos_token, 88, int32_t);
FIELD(mesh_model_info, parameters, 96, uint64_t);
FIELD(mesh_model_info, weight_bytes, 104, uint64_t);
FIELD(mesh_model_info, page_bytes, 112, uint64_t);
FIELD(mesh_model_info, draft, 120, const char *);
FIELD(mesh_model_info, sparse, 128, bool);
FIELD(mesh_model_info, sparse_pages, 132, int32_t);
FIELD(mesh_model_info, eos_tokens, 136, const int32_t *);
FIELD(mesh_model_info, eos_token_count, 144, size_t);
FIELD(mesh_model_info, scoring_bos_token, 152, int32_t);
FIELD(mesh_model_info, scoring_eos_token, 156, int32_t);
FIELD(mesh_model_info, classifier, 160, bool);
FIELD(mesh_model_info, commit, 168, const char *);
FIELD(mesh_model_info, labels, 176, const char *const *);
FIELD(mesh_model_info, label_count, 184, size_t);
VALUE(sizeof(mesh_model_info), 192);

FIELD(mesh_observation, point, 0, mesh_point);
FIELD(mesh_observation, layer, 4, int32_t);
FIELD(mesh_observation, first_position, 8, size_t);
FIELD(mesh_observation, rows, 16, size_t);
FIELD(mesh_observation, width, 24, size_t);
FIELD(mesh_observation, values, 32, const float *);
FIELD(mesh_observation, head, 40, int32_t);
VALUE(sizeof(mesh_observation), 48);

FIELD(mesh_site, point, 0, mesh_point);
FIELD(mesh_site, layer, 4, int32_t);
FIELD(mesh_site, head, 8, int32_t);
FIELD(mesh_site, first_position, 12, int32_t);
FIELD(mesh_site, position_count, 16, int32_t);
VALUE(sizeof(mesh_site), 20);

FIELD(mesh_edit, site, 0, mesh_site);
FIELD(mesh_edit, scale, 20, float);
FIELD(mesh_edit, add, 24, const float *);
FIELD(mesh_edit, add_count, 32, size_t);
VALUE(sizeof(mesh_edit), 40);

FIELD(mesh_logit_bias, token, 0, int32_t);
FIELD(mesh_logit_bias, bias, 4, float);
VALUE(sizeof(mesh_logit_bias), 8);

FIELD(mesh_result, user, 0, void *);
FIELD(mesh_result, finish, 8, mesh_finish);
FIELD(mesh_result, status, 12, mesh_status);
FIELD(mesh_result, error, 16, const char *);
FIELD(mesh_result, tokens, 24, const int32_t *);
FIELD(mesh_result, given_count, 32, size_t);
FIELD(mesh_result, generated_count, 40, size_t);
FIELD(mesh_result, ready_count, 48, size_t);
FIELD(mesh_result, logprobs, 56, const float *);
FIELD(mesh_result, entropies, 64, const float *);
FIELD(mesh_result, ranks, 72, const int32_t *);
FIELD(mesh_result, choices, 80, const int32_t *);
FIELD(mesh_result, top_tokens, 88, const int32_t *);
FIELD(mesh_result, top_logprobs, 96, const float *);
FIELD(mesh_result, class_logprobs, 104, const float *);
FIELD(mesh_result, top_count, 112, size_t);
FIELD(mesh_result, scored_count, 120, size_t);
FIELD(mesh_result, logprob, 128, double);
FIELD(mesh_result, text, 136, const char *);
FIELD(mesh_result, text_length, 144, size_t);
FIELD(mesh_result, digest, 152, uint64_t);
VALUE(sizeof(mesh_result), 160);

FIELD(mesh_request, size, 0, size_t);
FIELD(mesh_request, tokens, 8, const int32_t *);
FIELD(mesh_request, token_count, 16, size_t);
FIELD(mesh_request, text, 24, const char *);
FIELD(mesh_request, text_length, 32, size_t);
FIELD(mesh_request, score_from, 40, size_t);
FIELD(mesh_request, window, 48, size_t);
FIELD(mesh_request, stride, 56, size_t);
FIELD(mesh_request, steps, 64, size_t);
FIELD(mesh_request, stops, 72, const char *const *);
FIELD(mesh_request, stop_count, 80, size_t);
FIELD(mesh_request, ignore_eos, 88, bool);
FIELD(mesh_request, logprobs, 89, bool);
FIELD(mesh_request, top_count, 92, int32_t);
FIELD(mesh_request, token_class, 96, const uint8_t *);
FIELD(mesh_request, repeat_penalty, 104, float);
FIELD(mesh_request, temperature, 108, float);
FIELD(mesh_request, top_k, 112, int32_t);
FIELD(mesh_request, top_p, 116, float);
FIELD(mesh_request, min_p, 120, float);
FIELD(mesh_request, seed, 128, uint64_t);
FIELD(mesh_request, observer, 136, void (*)(void *, const mesh_observation *));
FIELD(mesh_request, on_progress, 144, bool (*)(void *, const mesh_result *));
FIELD(mesh_request, user, 152, void *);
FIELD(mesh_request, group, 160, uint64_t);
FIELD(mesh_request, watches, 168, const mesh_site *);
FIELD(mesh_request, watch_count, 176, size_t);
FIELD(mesh_request, edits, 184, const mesh_edit *);
FIELD(mesh_request, edit_count, 192, size_t);
FIELD(mesh_request, logit_biases, 200, const mesh_logit_bias *);
FIELD(mesh_request, logit_bias_count, 208, size_t);
FIELD(mesh_request, bans, 216, const char *const *);
FIELD(mesh_request, ban_count, 224, size_t);
FIELD(mesh_request, choices, 232, const char *const *);
FIELD(mesh_request, choice_count, 240, size_t);
FIELD(mesh_request, eos_tokens, 248, const int32_t *);
FIELD(mesh_request, eos_token_count, 256, size_t);
FIELD(mesh_request, min_steps, 264, size_t);
FIELD(mesh_request, allowed_tokens, 272, bool (*)(void *, const int32_t *, size_t, uint8_t *));
FIELD(mesh_request, presence_penalty, 280, float);
FIELD(mesh_request, frequency_penalty, 284, float);
FIELD(mesh_request, no_repeat_ngram, 288, int32_t);
FIELD(mesh_request, beams, 292, int32_t);
FIELD(mesh_request, beam_rank, 296, int32_t);
FIELD(mesh_request, length_penalty, 300, float);
FIELD(mesh_request, slide, 304, bool);
VALUE(sizeof(mesh_request), 312);

FIELD(mesh_context_options, size, 0, size_t);
FIELD(mesh_context_options, threads, 8, int32_t);
FIELD(mesh_context_options, max_rows, 12, int32_t);
FIELD(mesh_context_options, max_sequences, 16, int32_t);
FIELD(mesh_context_options, prefix_pages, 20, int32_t);
FIELD(mesh_context_options, cache_bytes, 24, uint64_t);
FIELD(mesh_context_options, trace_events, 32, size_t);
VALUE(sizeof(mesh_context_options), 40);

FIELD(mesh_context_info, threads, 0, int32_t);
FIELD(mesh_context_info, max_rows, 4, int32_t);
FIELD(mesh_context_info, max_sequences, 8, int32_t);
FIELD(mesh_context_info, page_budget, 16, uint64_t);
FIELD(mesh_context_info, pages_allocated, 24, uint64_t);
FIELD(mesh_context_info, pages_in_use, 32, uint64_t);
FIELD(mesh_context_info, running, 40, uint64_t);
FIELD(mesh_context_info, steps, 48, uint64_t);
FIELD(mesh_context_info, rows_computed, 56, uint64_t);
FIELD(mesh_context_info, rows_reused, 64, uint64_t);
FIELD(mesh_context_info, evictions, 72, uint64_t);
FIELD(mesh_context_info, offloaded_calls, 80, uint64_t[4]);
FIELD(mesh_context_info, guesses, 112, uint64_t);
FIELD(mesh_context_info, right_guesses, 120, uint64_t);
VALUE(sizeof(mesh_context_info), 128);

FIELD(mesh_trace_event, operation, 0, const char *);
FIELD(mesh_trace_event, kernel, 8, const char *);
FIELD(mesh_trace_event, region, 16, const char *);
FIELD(mesh_trace_event, layer, 24, int32_t);
FIELD(mesh_trace_event, lane, 28, int32_t);
FIELD(mesh_trace_event, start, 32, uint64_t);
FIELD(mesh_trace_event, end, 40, uint64_t);
VALUE(sizeof(mesh_trace_event), 48);

FIELD(mesh_prompt, tokens, 0, const int32_t *);
FIELD(mesh_prompt, count, 8, size_t);
FIELD(mesh_prompt, lead, 16, size_t);
FIELD(mesh_prompt, text, 24, const char *);
FIELD(mesh_prompt, offsets, 32, const size_t *);
FIELD(mesh_prompt, text_length, 40, size_t);
FIELD(mesh_prompt, truncated, 48, size_t);
FIELD(mesh_prompt, steps, 56, size_t);
FIELD(mesh_prompt, warnings, 64, uint32_t);
VALUE(sizeof(mesh_prompt), 72);

FIELD(mesh_prompt_options, size, 0, size_t);
FIELD(mesh_prompt_options, tokens, 8, const int32_t *);
FIELD(mesh_prompt_options, token_count, 16, size_t);
FIELD(mesh_prompt_options, text, 24, const char *);
FIELD(mesh_prompt_options, text_length, 32, size_t);
FIELD(mesh_prompt_options, regions, 40, const char *const *);
FIELD(mesh_prompt_options, region_count, 48, size_t);
FIELD(mesh_prompt_options, context, 56, const mesh_prompt *);
FIELD(mesh_prompt_options, bos, 64, bool);
FIELD(mesh_prompt_options, add_special_tokens, 65, bool);
FIELD(mesh_prompt_options, plain, 66, bool);
FIELD(mesh_prompt_options, tokens_only, 67, bool);
FIELD(mesh_prompt_options, must_fit, 68, bool);
FIELD(mesh_prompt_options, turns, 72, const char *const *);
FIELD(mesh_prompt_options, turn_count, 80, size_t);
VALUE(sizeof(mesh_prompt_options), 88);

FIELD(mesh_word, start, 0, size_t);
FIELD(mesh_word, end, 8, size_t);
FIELD(mesh_word, first_token, 16, size_t);
FIELD(mesh_word, token_count, 24, size_t);
FIELD(mesh_word, logprob, 32, double);
FIELD(mesh_word, corrected_logprob, 40, double);
VALUE(sizeof(mesh_word), 48);

FIELD(mesh_capture, values, 0, const float *);
FIELD(mesh_capture, layers, 8, size_t);
FIELD(mesh_capture, heads, 16, size_t);
FIELD(mesh_capture, rows, 24, size_t);
FIELD(mesh_capture, width, 32, size_t);
VALUE(sizeof(mesh_capture), 40);

FIELD(mesh_task_state, finished, 0, bool);
FIELD(mesh_task_state, status, 4, mesh_status);
FIELD(mesh_task_state, error, 8, const char *);
FIELD(mesh_task_state, request, 16, const mesh_request *);
FIELD(mesh_task_state, result, 24, const mesh_result *);
FIELD(mesh_task_state, words, 32, const mesh_word *);
FIELD(mesh_task_state, word_count, 40, size_t);
FIELD(mesh_task_state, verdict, 48, mesh_verdict);
FIELD(mesh_task_state, different_step, 56, size_t);
FIELD(mesh_task_state, different_token, 64, int32_t);
FIELD(mesh_task_state, captures, 72, const mesh_capture *);
FIELD(mesh_task_state, capture_count, 80, size_t);
FIELD(mesh_task_state, different_field, 88, const char *);
FIELD(mesh_task_state, label_logits, 96, const float *);
FIELD(mesh_task_state, label, 104, const char *);
VALUE(sizeof(mesh_task_state), 112);

FIELD(mesh_record, model, 0, const char *);
FIELD(mesh_record, model_identity, 8, const char *);
FIELD(mesh_record, backend, 16, const char *);
FIELD(mesh_record, precision, 24, const char *);
FIELD(mesh_record, sparse, 32, bool);
FIELD(mesh_record, sparse_pages, 36, int32_t);
FIELD(mesh_record, request, 40, const mesh_request *);
FIELD(mesh_record, tokens, 48, const int32_t *);
FIELD(mesh_record, token_count, 56, size_t);
FIELD(mesh_record, text, 64, const char *);
FIELD(mesh_record, text_length, 72, size_t);
FIELD(mesh_record, finish, 80, mesh_finish);
FIELD(mesh_record, digest, 88, uint64_t);
FIELD(mesh_record, task, 96, const char *);
FIELD(mesh_record, model_commit, 104, const char *);
VALUE(sizeof(mesh_record), 112);

FUNCTION(mesh_last_error, const char *(*)(void));
FUNCTION(mesh_version, const char *(*)(void));
FUNCTION(mesh_tokenizer_open, mesh_status (*)(const char *, mesh_tokenizer **));
FUNCTION(mesh_tokenizer_close, void (*)(mesh_tokenizer *));
FUNCTION(mesh_tokenize,
         mesh_status (*)(const mesh_tokenizer *, const char *, size_t, uint32_t, mesh_encoding **));
FUNCTION(mesh_encoding_free, void (*)(mesh_encoding *));
FUNCTION(mesh_tokenizer_size, size_t (*)(const mesh_tokenizer *));
FUNCTION(mesh_token_is_special, bool (*)(const mesh_tokenizer *, int32_t));
FUNCTION(mesh_token_bytes, const char *(*)(const mesh_tokenizer *, int32_t, size_t *));
FUNCTION(mesh_model_options_init, void (*)(mesh_model_options *, size_t));
FUNCTION(mesh_model_find, mesh_status (*)(const char *, char *, size_t));
FUNCTION(mesh_model_open, mesh_status (*)(const char *, const mesh_model_options *, mesh_model **));
FUNCTION(mesh_model_close, void (*)(mesh_model *));
FUNCTION(mesh_model_describe, const mesh_model_info *(*)(const mesh_model *));
FUNCTION(mesh_model_tokenizer, mesh_status (*)(const mesh_model *, const mesh_tokenizer **));
FUNCTION(mesh_model_identity, mesh_status (*)(const mesh_model *, char *));
FUNCTION(mesh_request_init, void (*)(mesh_request *, size_t));
FUNCTION(mesh_point_name, const char *(*)(mesh_point));
FUNCTION(mesh_sample_seed, uint64_t (*)(uint64_t, uint64_t));
FUNCTION(mesh_context_options_init, void (*)(mesh_context_options *, size_t));
FUNCTION(mesh_context_open,
         mesh_status (*)(const mesh_model *, const mesh_context_options *, mesh_context **));
FUNCTION(mesh_context_close, void (*)(mesh_context *));
FUNCTION(mesh_context_describe, const mesh_context_info *(*)(const mesh_context *));
FUNCTION(mesh_context_interrupt, void (*)(mesh_context *));
FUNCTION(mesh_sequence_create, mesh_status (*)(mesh_context *, mesh_sequence **));
FUNCTION(mesh_sequence_fork, mesh_status (*)(const mesh_sequence *, mesh_sequence **));
FUNCTION(mesh_sequence_rewind, mesh_status (*)(mesh_sequence *, size_t));
FUNCTION(mesh_sequence_cancel, void (*)(mesh_sequence *));
FUNCTION(mesh_sequence_free, void (*)(mesh_sequence *));
FUNCTION(mesh_sequence_tokens, const int32_t *(*)(const mesh_sequence *, size_t *));
FUNCTION(mesh_sequence_result, const mesh_result *(*)(const mesh_sequence *));
FUNCTION(mesh_submit, mesh_status (*)(mesh_sequence *, const mesh_request *));
FUNCTION(mesh_step, mesh_status (*)(mesh_context *));
FUNCTION(mesh_poll, mesh_sequence *(*)(mesh_context *));
FUNCTION(mesh_context_take_trace, const mesh_trace_event *(*)(mesh_context *, size_t *));
FUNCTION(mesh_generate, mesh_status (*)(mesh_context *, const mesh_request *, const mesh_result **));
FUNCTION(mesh_score, mesh_status (*)(mesh_context *, const mesh_request *, const mesh_result **));
FUNCTION(mesh_evaluate, mesh_status (*)(mesh_context *, const int32_t *, size_t, float *, float *));
FUNCTION(mesh_detokenize, size_t (*)(const mesh_tokenizer *, const int32_t *, size_t, char *, size_t));
FUNCTION(mesh_choose_windows, mesh_status (*)(const mesh_model *, size_t *, size_t *));
FUNCTION(mesh_prompt_options_init, void (*)(mesh_prompt_options *, size_t));
FUNCTION(mesh_prompt_create,
         mesh_status (*)(const mesh_model *, const mesh_prompt_options *, mesh_prompt **));
FUNCTION(mesh_prompt_fit, mesh_status (*)(const mesh_model *, mesh_prompt *, size_t, size_t));
FUNCTION(mesh_prompt_free, void (*)(mesh_prompt *));
FUNCTION(mesh_task_generate,
         mesh_status (*)(mesh_context *, const mesh_prompt *, const mesh_request *, mesh_task **));
FUNCTION(mesh_task_score,
         mesh_status (*)(mesh_context *, const mesh_prompt *, const mesh_request *, mesh_task **));
FUNCTION(mesh_task_score_words,
         mesh_status (*)(mesh_context *, const mesh_prompt *, const mesh_request *, mesh_task **));
FUNCTION(mesh_task_classify,
         mesh_status (*)(mesh_context *, const mesh_prompt *, const mesh_request *, mesh_task **));
FUNCTION(mesh_task_update, const mesh_task_state *(*)(mesh_task *));
FUNCTION(mesh_task_free, void (*)(mesh_task *));
FUNCTION(mesh_samples_create,
         mesh_status (*)(mesh_context *, const mesh_prompt *, const mesh_request *, mesh_samples **));
FUNCTION(mesh_samples_ready, bool (*)(const mesh_samples *));
FUNCTION(mesh_samples_start, mesh_status (*)(mesh_samples *, uint64_t, void *, mesh_task **));
FUNCTION(mesh_samples_free, void (*)(mesh_samples *));

FUNCTION(mesh_task_inspect,
         mesh_status (*)(mesh_context *, const mesh_prompt *, const mesh_request *, mesh_task **));
FUNCTION(mesh_task_embed, mesh_status (*)(mesh_context *, const mesh_prompt *, const mesh_request *, int32_t,
                                          mesh_pooling, mesh_task **));
FUNCTION(mesh_unembed, mesh_status (*)(mesh_context *, const float *, size_t, float *));
FUNCTION(mesh_task_record, mesh_status (*)(mesh_task *, const char *, const char *, const char **));
FUNCTION(mesh_task_record_parts,
         mesh_status (*)(mesh_task *, const char *, const char *, uint32_t, const char **));
FUNCTION(mesh_record_parse, mesh_status (*)(const char *, size_t, mesh_record **));
FUNCTION(mesh_record_free, void (*)(mesh_record *));
FUNCTION(mesh_task_replay,
         mesh_status (*)(mesh_context *, const mesh_record *, const char *, void *, mesh_task **));

VALUE(MESH_ZIP_COMPRESS, 0);
VALUE(MESH_ZIP_DECOMPRESS, 1);
FIELD(mesh_zip_state, output, 0, const char *);
FIELD(mesh_zip_state, output_length, 8, size_t);
FIELD(mesh_zip_state, wants_input, 16, bool);
FIELD(mesh_zip_state, finished, 17, bool);
FIELD(mesh_zip_state, input_done, 24, uint64_t);
FIELD(mesh_zip_state, tokens, 32, uint64_t);
VALUE(sizeof(mesh_zip_state), 40);
FUNCTION(mesh_zip_open, mesh_status (*)(mesh_context *, mesh_zip_direction, mesh_zip **));
FUNCTION(mesh_zip_feed, mesh_status (*)(mesh_zip *, const void *, size_t, bool));
FUNCTION(mesh_zip_advance, mesh_status (*)(mesh_zip *, const mesh_zip_state **));
FUNCTION(mesh_zip_close, void (*)(mesh_zip *));

int main(void) {
    return 0;
}
