/* The records and the offsets of their fields are those of PKWARE's APPNOTE.TXT, section 4.3. */
#include "model/zip.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "model/bytes.h"

enum {
    LOCAL_HEADER_BYTES = 30,
    ENTRY_BYTES = 46,
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    MAX_COMMENT_BYTES = 0xFFFF,
    ZIP64_FIELD = 1,
    ENCRYPTED = 1
};

typedef struct mesh_archive_member {
    mesh_span name;
    bool is_plain; /* neither compressed nor encrypted */
    uint64_t length;
    uint64_t header_start;
} mesh_archive_member;

static mesh_status refuse(const mesh_archive *zip, const char *fault) {
    return MESH_FAIL(MESH_ERROR_FORMAT, "%s is truncated or corrupt: %s", mesh_file_path(zip->file), fault);
}

static bool is_within_file(const mesh_archive *zip, uint64_t start, uint64_t length) {
    const uint64_t size = mesh_file_size(zip->file);
    return start <= size && length <= size - start;
}

static mesh_status read_record(const mesh_archive *zip, uint64_t start, const char signature[4],
                               unsigned char *record, size_t length) {
    if (!is_within_file(zip, start, length)) {
        return refuse(zip, "its zip directory points past its end");
    }
    MESH_TRY(mesh_file_read(zip->file, start, record, length));
    return memcmp(record, signature, 4) == 0 ? MESH_OK : refuse(zip, "its zip directory points at no record");
}

static mesh_status find_directory_in(const mesh_archive *zip, const unsigned char *tail, size_t length,
                                     mesh_file_range *directory) {
    size_t after = length;
    while (after >= END_BYTES && memcmp(tail + after - END_BYTES, "PK\x05\x06", 4) != 0) {
        after--;
    }
    if (after < END_BYTES) {
        return refuse(zip, "it has no zip directory");
    }
    const unsigned char *end = tail + after - END_BYTES;
    if (end - tail < LOCATOR_BYTES || memcmp(end - LOCATOR_BYTES, "PK\x06\x07", 4) != 0) {
        *directory = (mesh_file_range){mesh_little_endian(end + 16, 4), mesh_little_endian(end + 12, 4)};
        return MESH_OK;
    }
    unsigned char end64[END64_BYTES];
    MESH_TRY(
        read_record(zip, mesh_little_endian(end - LOCATOR_BYTES + 8, 8), "PK\x06\x06", end64, sizeof end64));
    *directory = (mesh_file_range){mesh_little_endian(end64 + 48, 8), mesh_little_endian(end64 + 40, 8)};
    return MESH_OK;
}

static mesh_status find_directory(const mesh_archive *zip, mesh_file_range *directory) {
    const uint64_t size = mesh_file_size(zip->file);
    const size_t longest = LOCATOR_BYTES + END_BYTES + MAX_COMMENT_BYTES;
    const size_t length = size < longest ? size : longest;
    unsigned char *tail = mesh_allocate(length, 1);
    mesh_status status =
        tail != NULL ? mesh_file_read(zip->file, size - length, tail, length) : MESH_ERROR_MEMORY;
    if (status == MESH_OK) {
        status = find_directory_in(zip, tail, length, directory);
    }
    free(tail);
    return status;
}

/* A number that does not fit its 32 bits is all ones there, and comes next in the ZIP64 field. */
static void widen_numbers(const unsigned char *extra, size_t length, uint64_t numbers[3]) {
    for (size_t at = 0; at + 4 <= length; at += 4 + mesh_little_endian(extra + at + 2, 2)) {
        if (mesh_little_endian(extra + at, 2) == ZIP64_FIELD) {
            for (size_t i = 0, next = at + 4; i < 3 && next + 8 <= length; i++) {
                if (numbers[i] == UINT32_MAX) {
                    numbers[i] = mesh_little_endian(extra + next, 8);
                    next += 8;
                }
            }
            return;
        }
    }
}

/* Returns the entry's length, or 0 if the bytes do not start with a whole entry. */
static size_t read_entry(const unsigned char *entry, size_t available, mesh_archive_member *member) {
    if (available < ENTRY_BYTES || memcmp(entry, "PK\x01\x02", 4) != 0) {
        return 0;
    }
    const size_t name_length = mesh_little_endian(entry + 28, 2);
    const size_t extra_length = mesh_little_endian(entry + 30, 2);
    const size_t length = ENTRY_BYTES + name_length + extra_length + mesh_little_endian(entry + 32, 2);
    if (length > available) {
        return 0;
    }
    uint64_t numbers[3] = {mesh_little_endian(entry + 24, 4), mesh_little_endian(entry + 20, 4),
                           mesh_little_endian(entry + 42, 4)};
    widen_numbers(entry + ENTRY_BYTES + name_length, extra_length, numbers);
    const char *name = (const char *)entry + ENTRY_BYTES;
    const char *slash = memchr(name, '/', name_length);
    const size_t skipped = slash != NULL ? (size_t)(slash - name) + 1 : 0;
    *member =
        (mesh_archive_member){.name = {name + skipped, name_length - skipped},
                              .is_plain = !(entry[8] & ENCRYPTED) && mesh_little_endian(entry + 10, 2) == 0,
                              .length = numbers[0],
                              .header_start = numbers[2]};
    return length;
}

static int compare_members(const void *left, const void *right) {
    return mesh_span_compare(((const mesh_archive_member *)left)->name,
                             ((const mesh_archive_member *)right)->name);
}

static mesh_status list_members(mesh_archive *zip) {
    for (size_t at = 0; at < zip->directory_bytes; zip->count++) {
        const size_t length =
            read_entry(zip->directory + at, zip->directory_bytes - at, &zip->members[zip->count]);
        if (length == 0) {
            return refuse(zip, "its zip directory has a broken entry");
        }
        at += length;
    }
    qsort(zip->members, zip->count, sizeof *zip->members, compare_members);
    for (size_t i = 1; i < zip->count; i++) {
        if (compare_members(&zip->members[i - 1], &zip->members[i]) == 0) {
            return refuse(zip, "two of its members have one name");
        }
    }
    return MESH_OK;
}

mesh_status mesh_archive_open(const mesh_file *file, mesh_archive *zip) {
    zip->file = file;
    mesh_file_range directory;
    MESH_TRY(find_directory(zip, &directory));
    if (!is_within_file(zip, directory.start, directory.length)) {
        return refuse(zip, "its zip directory lies past its end");
    }
    if (directory.length > MESH_MAX_ZIP_DIRECTORY_BYTES) {
        return MESH_FAIL(MESH_ERROR_LIMIT, "%s: the zip directory has %" PRIu64 " bytes; the limit is %d",
                         mesh_file_path(file), directory.length, MESH_MAX_ZIP_DIRECTORY_BYTES);
    }
    zip->directory_bytes = directory.length;
    zip->directory = mesh_allocate(directory.length, 1);
    zip->members = mesh_allocate(directory.length / ENTRY_BYTES, sizeof *zip->members);
    if (zip->directory == NULL || zip->members == NULL) {
        return MESH_ERROR_MEMORY;
    }
    MESH_TRY(mesh_file_read(file, directory.start, zip->directory, directory.length));
    return list_members(zip);
}

void mesh_archive_close(mesh_archive *zip) {
    free(zip->directory);
    free(zip->members);
}

static const mesh_archive_member *find_member(const mesh_archive *zip, const char *name) {
    const mesh_archive_member wanted = {.name = {name, strlen(name)}};
    return bsearch(&wanted, zip->members, zip->count, sizeof wanted, compare_members);
}

bool mesh_archive_has(const mesh_archive *zip, const char *name) {
    return find_member(zip, name) != NULL;
}

mesh_status mesh_archive_locate(const mesh_archive *zip, const char *name, mesh_file_range *range) {
    const char *path = mesh_file_path(zip->file);
    const mesh_archive_member *member = find_member(zip, name);
    if (member == NULL) {
        return MESH_FAIL(MESH_ERROR_FORMAT, "%s is a zip file without %s, so torch.save did not write it",
                         path, name);
    }
    if (!member->is_plain) {
        return MESH_FAIL(
            MESH_ERROR_UNSUPPORTED,
            "%s has been compressed or encrypted since torch.save wrote it; use the original, or "
            "pack it again with `zip -0`",
            path);
    }
    unsigned char header[LOCAL_HEADER_BYTES];
    MESH_TRY(read_record(zip, member->header_start, MESH_ZIP_SIGNATURE, header, sizeof header));
    *range = (mesh_file_range){member->header_start + sizeof header + mesh_little_endian(header + 26, 2) +
                                   mesh_little_endian(header + 28, 2),
                               member->length};
    return is_within_file(zip, range->start, range->length) ? MESH_OK
                                                            : refuse(zip, "a member runs past its end");
}
