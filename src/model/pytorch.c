#include "model/pytorch.h"

#include <stdio.h>

#include "base/error.h"
#include "model/foreign.h"
#include "model/pickle.h"
#include "model/zip.h"

#define LEGACY_MAGIC "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"

enum {
    MAX_NAME_BYTES = 1024, /* of a tensor or a storage */
    COUNT_BYTES = 8
};

/* The indexes of the first `known_names`. The rest are types of storage. */
enum {
    ORDERED_DICT,
    REBUILD_PARAMETER,
    REBUILD_TENSOR,
    REBUILD_TENSOR_V2,
    FIRST_STORAGE_TYPE
};

/* All that a pickle may name. */
static const struct {
    const char *name;
    const char *dtype;
    uint64_t element_bytes;
} known_names[] = {{.name = "collections.OrderedDict"},      {.name = "torch._utils._rebuild_parameter"},
                   {.name = "torch._utils._rebuild_tensor"}, {.name = "torch._utils._rebuild_tensor_v2"},
                   {"torch.FloatStorage", "F32", 4},         {"torch.HalfStorage", "F16", 2},
                   {"torch.BFloat16Storage", "BF16", 2},     {"torch.DoubleStorage", "F64", 8},
                   {"torch.BoolStorage", "BOOL", 1},         {"torch.ByteStorage", "U8", 1},
                   {"torch.CharStorage", "I8", 1},           {"torch.ShortStorage", "I16", 2},
                   {"torch.IntStorage", "I32", 4},           {"torch.LongStorage", "I64", 8}};

static const char *known_name_at(size_t index) {
    return index < MESH_COUNT(known_names) ? known_names[index].name : NULL;
}

/* A storage, as one tensor describes it. Tensors may share one. */
typedef struct storage {
    mesh_span key;
    uint64_t element_bytes;
    uint64_t bytes;
    size_t tensor; /* its index in the table. Until it is placed, its start counts from the storage's. */
    bool placed;
} storage;

typedef struct reader {
    const mesh_file *file;
    mesh_tensor_table *table;
    mesh_archive zip;
    char *pickle_bytes;
    mesh_unpickler unpickler;
    storage *storages;
    size_t storage_count;
    size_t storage_capacity;
} reader;

static mesh_status refuse(const reader *self, const char *fault) {
    return MESH_FAIL(MESH_ERROR_FORMAT, "%s %s", mesh_file_path(self->file), fault);
}

static mesh_status refuse_big_endian(const reader *self) {
    return MESH_FAIL(MESH_ERROR_UNSUPPORTED, "%s was saved on a big-endian machine",
                     mesh_file_path(self->file));
}

static bool is_call(const mesh_pickled *value, int name) {
    return value->type == MESH_PICKLED_CALL && value->integer == name;
}

static bool is_sequence(const mesh_pickled *value) {
    return value->type == MESH_PICKLED_TUPLE || value->type == MESH_PICKLED_LIST;
}

static bool is_name(const mesh_pickled *value) {
    return value->type == MESH_PICKLED_STRING && value->text.length <= MAX_NAME_BYTES &&
           memchr(value->text.start, '\0', value->text.length) == NULL;
}

static bool read_size(const mesh_pickled *value, uint64_t *size) {
    *size = (uint64_t)value->integer;
    return value->type == MESH_PICKLED_INTEGER && value->integer >= 0;
}

static bool read_sizes(const mesh_pickled *tuple, uint64_t sizes[MESH_MAX_RANK]) {
    bool valid = is_sequence(tuple) && tuple->count <= MESH_MAX_RANK;
    for (size_t i = 0; valid && i < tuple->count; i++) {
        valid = read_size(tuple->items[i], &sizes[i]);
    }
    return valid;
}

/* The id is ("storage", type, key, device, elements). The older format adds what it is a part of, if
 * anything.
 */
static bool read_storage(const mesh_pickled *value, mesh_stored_tensor *tensor, storage *out) {
    const mesh_pickled *id = value->argument;
    if (value->type != MESH_PICKLED_PERSISTENT_ID || !is_sequence(id) || id->count < 5 ||
        !mesh_span_is(id->items[0]->text, "storage") || id->items[1]->type != MESH_PICKLED_NAME ||
        id->items[1]->integer < FIRST_STORAGE_TYPE || !is_name(id->items[2]) ||
        (id->count > 5 && id->items[5]->type != MESH_PICKLED_NONE)) {
        return false;
    }
    tensor->dtype = known_names[id->items[1]->integer].dtype;
    out->element_bytes = known_names[id->items[1]->integer].element_bytes;
    out->key = id->items[2]->text;
    return read_size(id->items[4], &out->bytes) &&
           !__builtin_mul_overflow(out->bytes, out->element_bytes, &out->bytes);
}

/* A tensor may not have more elements than its storage either, as one whose stride is 0 could. */
static mesh_status measure_view(mesh_stored_tensor *tensor, uint64_t offset, uint64_t strides[MESH_MAX_RANK],
                                const storage *viewed) {
    uint64_t elements = 1;
    uint64_t reach = 1;
    bool row_major = true;
    bool overflows = false;
    for (size_t i = tensor->rank; i-- > 0;) {
        if (tensor->shape[i] == 0) {
            return MESH_OK;
        }
        strides[i] = tensor->shape[i] > 1 ? strides[i] : elements;
        row_major = row_major && strides[i] == elements;
        uint64_t step = 0;
        overflows = overflows || __builtin_mul_overflow(tensor->shape[i] - 1, strides[i], &step) ||
                    __builtin_add_overflow(reach, step, &reach) ||
                    __builtin_mul_overflow(elements, tensor->shape[i], &elements);
    }
    const uint64_t available = viewed->bytes / viewed->element_bytes;
    if (overflows || elements > available || reach > available || offset > available - reach) {
        return MESH_REFUSE_TENSOR(tensor, "is larger than its storage");
    }
    tensor->start = offset * viewed->element_bytes;
    tensor->length = reach * viewed->element_bytes;
    return row_major ? MESH_OK : mesh_stored_set_strides(tensor, strides);
}

/* The arguments are (storage, offset, shape, strides, requires_grad, hooks, flags); the last three may be
 * absent. A flag would mean that the values are to be negated or conjugated. */
static mesh_status read_view(const mesh_pickled *arguments, mesh_stored_tensor *tensor, storage *viewed) {
    const mesh_pickled *const *items = arguments->items;
    uint64_t offset = 0;
    uint64_t strides[MESH_MAX_RANK] = {0};
    if (arguments->count >= 4 && items[2]->count > MESH_MAX_RANK) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "%s: tensor %.200s has more than %d dimensions",
                         mesh_file_path(tensor->file), tensor->name, MESH_MAX_RANK);
    }
    if (arguments->count < 4 || !read_storage(items[0], tensor, viewed) || !read_size(items[1], &offset) ||
        !read_sizes(items[2], tensor->shape) || !read_sizes(items[3], strides) ||
        items[2]->count != items[3]->count || (arguments->count > 6 && items[6]->count > 0)) {
        return MESH_REFUSE_TENSOR(tensor, "is corrupt, or is not a plain view of a storage");
    }
    tensor->rank = items[2]->count;
    return measure_view(tensor, offset, strides, viewed);
}

static mesh_status add_entry(reader *self, const mesh_pickled *key, const mesh_pickled *value) {
    const char *path = mesh_file_path(self->file);
    if (key->text.length > MAX_NAME_BYTES) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "%s: a tensor's name has more than %d bytes", path,
                         MAX_NAME_BYTES);
    }
    if (!is_name(key)) {
        return refuse(self, "has an entry whose key is not a name");
    }
    if (is_call(value, REBUILD_PARAMETER) && value->argument->count > 0) {
        value = value->argument->items[0];
    }
    if (!is_call(value, REBUILD_TENSOR) && !is_call(value, REBUILD_TENSOR_V2)) {
        return MESH_FAIL(MESH_ERROR_UNSUPPORTED,
                         "%s: its entry '%.*s' is not a tensor; save the model's state_dict() alone", path,
                         (int)key->text.length, key->text.start);
    }
    mesh_stored_tensor *tensor = NULL;
    MESH_TRY(mesh_tensor_table_add(self->table, self->file, key->text.start, key->text.length, &tensor));
    if (!mesh_reserve(&self->storages, &self->storage_capacity, self->storage_count + 1, sizeof(storage))) {
        return MESH_ERROR_MEMORY;
    }
    storage *viewed = &self->storages[self->storage_count++];
    *viewed = (storage){.tensor = self->table->count - 1};
    return read_view(value->argument, tensor, viewed);
}

/* Python 2 gave an OrderedDict its entries as a list of pairs. */
static mesh_status add_pairs(reader *self, const mesh_pickled *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        const mesh_pickled *pair = pairs->items[i];
        if (!is_sequence(pair) || pair->count != 2) {
            return refuse(self, "has an entry that is not a key and a value");
        }
        MESH_TRY(add_entry(self, pair->items[0], pair->items[1]));
    }
    return MESH_OK;
}

static mesh_status read_dictionary(reader *self) {
    const mesh_pickled *weights = NULL;
    MESH_TRY(mesh_unpickle(&self->unpickler, &weights));
    const bool ordered = is_call(weights, ORDERED_DICT);
    if (ordered && weights->argument->count > 0) {
        MESH_TRY(add_pairs(self, weights->argument->items[0]));
    }
    for (size_t i = 0; (ordered || weights->type == MESH_PICKLED_DICTIONARY) && i < weights->count; i += 2) {
        MESH_TRY(add_entry(self, weights->items[i], weights->items[i + 1]));
    }
    return self->storage_count > 0 ? MESH_OK : refuse(self, "does not hold a dictionary of tensors");
}

static mesh_status place(const reader *self, storage *viewed, mesh_file_range range) {
    mesh_stored_tensor *tensor = &self->table->tensors[viewed->tensor];
    if (viewed->placed || viewed->bytes > range.length) {
        return MESH_REFUSE_TENSOR(tensor, viewed->placed ? "has two storages" : "has a truncated storage");
    }
    tensor->start += range.start;
    viewed->placed = true;
    return MESH_OK;
}

/* Reads no more than the unpickler will take. */
static mesh_status load_pickle(reader *self, mesh_file_range range) {
    const size_t length = range.length < MESH_MAX_PICKLE_BYTES ? range.length : MESH_MAX_PICKLE_BYTES;
    self->pickle_bytes = mesh_allocate(length, 1);
    if (self->pickle_bytes == NULL) {
        return MESH_ERROR_MEMORY;
    }
    self->unpickler = (mesh_unpickler){.unread = {self->pickle_bytes, length},
                                       .source = mesh_file_path(self->file),
                                       .name_at = known_name_at};
    return mesh_file_read(self->file, range.start, self->pickle_bytes, length);
}

static mesh_status check_byte_order(const reader *self) {
    char order[sizeof "little"] = "";
    mesh_file_range range;
    MESH_TRY(mesh_archive_locate(&self->zip, "byteorder", &range));
    MESH_TRY(mesh_file_read(self->file, range.start, order, range.length < sizeof order ? range.length : 0));
    return strcmp(order, "little") == 0 ? MESH_OK : refuse_big_endian(self);
}

static mesh_status read_zipped(reader *self) {
    mesh_file_range range;
    MESH_TRY(mesh_archive_open(self->file, &self->zip));
    MESH_TRY(mesh_archive_has(&self->zip, "byteorder") ? check_byte_order(self) : MESH_OK);
    MESH_TRY(mesh_archive_locate(&self->zip, "data.pkl", &range));
    MESH_TRY(load_pickle(self, range));
    MESH_TRY(read_dictionary(self));
    for (storage *viewed = self->storages; viewed < self->storages + self->storage_count; viewed++) {
        char name[sizeof "data/" + MAX_NAME_BYTES];
        snprintf(name, sizeof name, "data/%.*s", (int)viewed->key.length, viewed->key.start);
        MESH_TRY(mesh_archive_locate(&self->zip, name, &range));
        MESH_TRY(place(self, viewed, range));
    }
    return MESH_OK;
}

/* Three pickles: a magic number, a version, and facts about the machine. */
static mesh_status read_preamble(reader *self) {
    const mesh_pickled *value = NULL;
    MESH_TRY(mesh_unpickle(&self->unpickler, &value));
    if (!mesh_span_is(value->text, LEGACY_MAGIC)) {
        return refuse(self, "is a pickle, but not a PyTorch checkpoint");
    }
    MESH_TRY(mesh_unpickle(&self->unpickler, &value));
    MESH_TRY(mesh_unpickle(&self->unpickler, &value));
    for (size_t i = 0; i + 1 < value->count; i += 2) {
        if (mesh_span_is(value->items[i]->text, "little_endian") && value->items[i + 1]->integer == 0) {
            return refuse_big_endian(self);
        }
    }
    return MESH_OK;
}

static int compare_keys(const void *left, const void *right) {
    return mesh_span_compare(((const storage *)left)->key, ((const storage *)right)->key);
}

/* The storage at `*position` is its count of elements, and then those. Moves the position past it. */
static mesh_status place_next(const reader *self, const mesh_pickled *key, uint64_t *position) {
    const storage wanted = {.key = key->text};
    storage *viewed = bsearch(&wanted, self->storages, self->storage_count, sizeof wanted, compare_keys);
    if (viewed == NULL) {
        return refuse(self, "has a storage that belongs to no tensor");
    }
    while (viewed > self->storages && compare_keys(viewed - 1, &wanted) == 0) {
        viewed--;
    }
    unsigned char count[COUNT_BYTES];
    MESH_TRY(mesh_file_read(self->file, *position, count, sizeof count));
    const mesh_file_range range = {*position + sizeof count, viewed->bytes};
    if (mesh_little_endian(count, sizeof count) != viewed->bytes / viewed->element_bytes) {
        return refuse(self, "has a storage of another size than its pickle says");
    }
    if (range.length > mesh_file_size(self->file) - range.start) {
        return refuse(self, "is truncated: it ends inside a storage");
    }
    for (; viewed < self->storages + self->storage_count && compare_keys(viewed, &wanted) == 0; viewed++) {
        MESH_TRY(place(self, viewed, range));
    }
    *position = range.start + range.length;
    return MESH_OK;
}

/* After the preamble come the dictionary, a list of the storages' keys, and the storages in that order. */
static mesh_status read_bare(reader *self) {
    const mesh_pickled *keys = NULL;
    MESH_TRY(load_pickle(self, (mesh_file_range){0, mesh_file_size(self->file)}));
    MESH_TRY(read_preamble(self));
    MESH_TRY(read_dictionary(self));
    MESH_TRY(mesh_unpickle(&self->unpickler, &keys));
    qsort(self->storages, self->storage_count, sizeof *self->storages, compare_keys);
    uint64_t position = self->unpickler.bytes;
    for (size_t i = 0; i < keys->count; i++) {
        MESH_TRY(place_next(self, keys->items[i], &position));
    }
    for (size_t i = 0; i < self->storage_count; i++) {
        if (!self->storages[i].placed) {
            return MESH_REFUSE_TENSOR(&self->table->tensors[self->storages[i].tensor], "has no storage");
        }
    }
    return MESH_OK;
}

static mesh_status read_either(reader *self) {
    char head[sizeof MESH_ZIP_SIGNATURE] = "";
    const uint64_t size = mesh_file_size(self->file);
    MESH_TRY(mesh_file_read(self->file, 0, head, size < sizeof head ? size : sizeof head - 1));
    if (strcmp(head, MESH_ZIP_SIGNATURE) == 0) {
        return read_zipped(self);
    }
    if (head[0] == '\x80') {
        return read_bare(self);
    }
    const mesh_status status = mesh_refuse_foreign_file(mesh_file_path(self->file));
    return status != MESH_OK ? MESH_FAIL(status, "not a PyTorch checkpoint: %s", mesh_last_error())
                             : refuse(self, "is not a PyTorch checkpoint");
}

mesh_status mesh_pytorch_read(const mesh_file *file, mesh_tensor_table *table) {
    reader self = {.file = file, .table = table};
    mesh_status status = read_either(&self);
    table->header_bytes += self.zip.directory_bytes + self.unpickler.bytes;
    if (status == MESH_OK && table->header_bytes > MESH_MAX_HEADER_BYTES) {
        status =
            MESH_FAIL(MESH_ERROR_LIMIT, "%s: the model's pickles and zip directories have more than %d bytes",
                      mesh_file_path(file), MESH_MAX_HEADER_BYTES);
    }
    mesh_archive_close(&self.zip);
    mesh_unpickler_free(&self.unpickler);
    free(self.pickle_bytes);
    free(self.storages);
    return status;
}
