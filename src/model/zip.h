/* The directory of a zip file, ZIP64 included. torch.save never compresses, so a member is a range of the
 * file that can be read in place, by many threads at once. That is why no zip library is used. */
#ifndef MESH_MODEL_ZIP_H
#define MESH_MODEL_ZIP_H

#include "base/file.h"

#define MESH_ZIP_SIGNATURE "PK\x03\x04"

enum {
    MESH_MAX_ZIP_DIRECTORY_BYTES = 16 << 20
};

/* Start from {0}. */
typedef struct mesh_archive {
    const mesh_file *file;
    unsigned char *directory;
    size_t directory_bytes;
    struct mesh_archive_member *members; /* sorted by name */
    size_t count;
} mesh_archive;

typedef struct mesh_file_range {
    uint64_t start;
    uint64_t length;
} mesh_file_range;

/* Close it even if this fails. */
mesh_status mesh_archive_open(const mesh_file *file, mesh_archive *zip);
void mesh_archive_close(mesh_archive *zip);

/* Names leave out the top folder, which torch.save names after the file. */
bool mesh_archive_has(const mesh_archive *zip, const char *name);

/* On success the range lies within the file. */
mesh_status mesh_archive_locate(const mesh_archive *zip, const char *name, mesh_file_range *range);

#endif
