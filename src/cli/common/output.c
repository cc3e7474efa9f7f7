#include "cli/common/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/common/program.h"

enum {
    PLENTY_OF_ROOM = 1 << 28,
    TRUSTED_BYTES = 1 << 20
};

struct cli_file {
    int descriptor;
    char *path;
    char *temporary; /* NULL if `path` is written directly, and once committed */
    const struct stat *original;
};

static mesh_status write_failure(const char *name, int error) {
    const bool bad_path = error == ENOENT || error == ENOTDIR || error == EISDIR || error == ENAMETOOLONG;
    return MESH_FAIL(bad_path ? MESH_ERROR_ARGUMENT : MESH_ERROR_SYSTEM, "cannot write to %s: %s", name,
                     strerror(error));
}

/* Returns how many bytes were written. If not all, errno says why. */
static size_t write_all(int descriptor, const char *bytes, size_t length) {
    size_t done = 0;
    while (done < length) {
        const ssize_t count = write(descriptor, bytes + done, length - done);
        if (count >= 0) {
            done += (size_t)count;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            break;
        }
    }
    return done;
}

/* Asking can be slow, as on a network, so a disk that has plenty is not asked again for a while. */
static bool disk_is_nearly_full(size_t length) {
    static size_t trusted_bytes;
    struct statvfs disk;
    if (length <= trusted_bytes) {
        trusted_bytes -= length;
        return false;
    }
    const bool nearly_full = fstatvfs(STDOUT_FILENO, &disk) == 0 && disk.f_blocks > 0 &&
                             (uint64_t)disk.f_bavail * disk.f_frsize < PLENTY_OF_ROOM + (uint64_t)length;
    trusted_bytes = nearly_full ? 0 : TRUSTED_BYTES;
    return nearly_full;
}

/* Keeps a write to a file from failing halfway, and returns the error number if it would. Its first half
 * could not be taken back, since others may be writing to the file too. */
static int claim_room(size_t length) {
    static struct rlimit limit;
    if (limit.rlim_max == 0) {
        getrlimit(RLIMIT_FSIZE, &limit);
    }
    const bool nearly_full = disk_is_nearly_full(length);
    struct stat file;
    if ((!nearly_full && limit.rlim_cur == RLIM_INFINITY) || fstat(STDOUT_FILENO, &file) != 0 ||
        !S_ISREG(file.st_mode)) {
        return 0;
    }
    const off_t start =
        (fcntl(STDOUT_FILENO, F_GETFL) & O_APPEND) ? file.st_size : lseek(STDOUT_FILENO, 0, SEEK_CUR);
    if ((rlim_t)start + length > limit.rlim_cur) {
        return EFBIG;
    }
    const bool refused =
        nearly_full && fallocate(STDOUT_FILENO, FALLOC_FL_KEEP_SIZE, start, (off_t)length) != 0;
    return refused && (errno == ENOSPC || errno == EDQUOT) ? errno : 0;
}

mesh_status cli_write(const char *bytes, size_t length) {
    if (length == 0) {
        return MESH_OK;
    }
    cli_progress_erase();
    const int refusal = claim_room(length);
    if (refusal != 0) {
        return write_failure("standard output", refusal);
    }
    const size_t done = write_all(STDOUT_FILENO, bytes, length);
    if (done == length) {
        return MESH_OK;
    }
    const mesh_status status = write_failure("standard output", errno);
    return done > 0 && bytes[done - 1] != '\n'
               ? MESH_FAIL(status, "%s; its last line is cut short", mesh_last_error())
               : status;
}

bool cli_output_has_content(void) {
    struct stat file;
    return fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0;
}

mesh_status cli_flush(mesh_buffer *buffer) {
    MESH_TRY(mesh_buffer_status(buffer));
    const size_t length = buffer->bytes.length;
    buffer->bytes.length = 0;
    return cli_write(buffer->bytes.data, length);
}

mesh_status cli_check_output(void) {
    static double due;
    const double now = cli_seconds();
    if (now < due) {
        return MESH_OK;
    }
    due = now + 0.1;
    struct pollfd output = {.fd = STDOUT_FILENO};
    const bool gone = poll(&output, 1, 0) > 0 && (output.revents & POLLERR) != 0;
    return gone ? write_failure("standard output", EPIPE) : MESH_OK;
}

/* A name that has no room for the suffix gives up its end, so it is too long only if `path` is. */
static char *name_temporary(const char *path) {
    static const char suffix[] = ".XXXXXX";
    const size_t added = sizeof suffix - 1;
    const size_t kept = strlen(path) - (strlen(basename(path)) + added > NAME_MAX ? added : 0);
    return mesh_format("%.*s%s", (int)kept, path, suffix);
}

static mesh_status open_file(cli_file *file, const char *path) {
    struct stat existing;
    const bool exists = file->original == NULL && stat(path, &existing) == 0;
    const bool direct = exists && !S_ISREG(existing.st_mode);
    /* The file behind a symbolic link is replaced, and not the link. */
    char *resolved = exists && !direct ? realpath(path, NULL) : NULL;
    file->path = resolved != NULL ? resolved : mesh_copy_bytes(path, strlen(path));
    if (file->path == NULL) {
        return MESH_ERROR_MEMORY;
    }
    if (direct) {
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        file->temporary = name_temporary(file->path);
        if (file->temporary == NULL) {
            return MESH_ERROR_MEMORY;
        }
        cli_remove_on_signal(file->temporary);
        file->descriptor = mkostemp(file->temporary, O_CLOEXEC);
    }
    if (file->descriptor < 0) {
        /* A file that takes another's place is one of many, and the next may be in a better folder. */
        const bool refused = file->original != NULL && (errno == EACCES || errno == EPERM || errno == EROFS);
        const mesh_status status = write_failure(path, errno);
        return refused ? MESH_ERROR_ARGUMENT : status;
    }
    if (!direct && file->original == NULL) {
        const mode_t mask = umask(0);
        umask(mask);
        fchmod(file->descriptor, exists ? existing.st_mode & 0777 : 0666 & ~mask);
    }
    return MESH_OK;
}

mesh_status cli_file_create(const char *path, cli_file **file) {
    return cli_file_create_like(path, NULL, file);
}

mesh_status cli_file_create_like(const char *path, const struct stat *original, cli_file **file) {
    *file = mesh_allocate(1, sizeof **file);
    if (*file == NULL) {
        return MESH_ERROR_MEMORY;
    }
    **file = (cli_file){.descriptor = -1, .original = original};
    const mesh_status status = open_file(*file, path);
    if (status != MESH_OK) {
        cli_file_close(*file);
        *file = NULL;
    }
    return status;
}

mesh_status cli_file_write(cli_file *file, const void *bytes, size_t length) {
    return write_all(file->descriptor, bytes, length) == length ? MESH_OK : write_failure(file->path, errno);
}

static void forget_temporary(cli_file *file) {
    cli_keep_on_signal(file->temporary);
    free(file->temporary);
    file->temporary = NULL;
}

/* As far as the user and the file system may. Another group gets none of the original group's rights. */
static void copy_attributes(int descriptor, const struct stat *original) {
    const bool same_group = fchown(descriptor, original->st_uid, original->st_gid) == 0 ||
                            fchown(descriptor, (uid_t)-1, original->st_gid) == 0;
    fchmod(descriptor, original->st_mode & (same_group ? 0777 : 0707));
    futimens(descriptor, (struct timespec[]){original->st_atim, original->st_mtim});
}

mesh_status cli_file_commit(cli_file *file) {
    if (file->original != NULL) {
        copy_attributes(file->descriptor, file->original);
    }
    if (file->temporary != NULL &&
        (fsync(file->descriptor) != 0 || rename(file->temporary, file->path) != 0)) {
        return write_failure(file->path, errno);
    }
    forget_temporary(file);
    return MESH_OK;
}

void cli_file_close(cli_file *file) {
    if (file == NULL) {
        return;
    }
    if (file->descriptor >= 0) {
        close(file->descriptor);
        if (file->temporary != NULL) {
            unlink(file->temporary);
        }
    }
    forget_temporary(file);
    free(file->path);
    free(file);
}
