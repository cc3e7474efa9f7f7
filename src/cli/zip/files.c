/* Which file becomes which, as with gzip. An input is removed only once its whole output is on the disk. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/zip/zip.h"

#define SUFFIX ".mesh"

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static mesh_status to_standard_output(zipper *zip, const zip_input *input) {
    if (!zip->force && isatty(zip->decompress ? input->descriptor : STDOUT_FILENO)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "compressed data is not %s a terminal without -f; see --help",
                         zip->decompress ? "read from" : "written to");
    }
    struct stat output;
    if (!zip->test && fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode) &&
        is_same_file(&output, &input->status)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s is also the output", input->name);
    }
    return zip_transfer(zip, input, NULL);
}

static mesh_status name_output(const zipper *zip, const char *path, char **output) {
    const char *dot = strrchr(path, '.');
    const bool has_suffix = dot != NULL && dot > path && dot[-1] != '/' && strcmp(dot, SUFFIX) == 0;
    if (zip->decompress && !has_suffix) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "%s does not end in " SUFFIX "; -c decompresses it all the same", path);
    }
    if (!zip->decompress && has_suffix && !zip->force) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s already ends in " SUFFIX "; -d decompresses it", path);
    }
    *output = zip->decompress ? mesh_copy_bytes(path, (size_t)(dot - path)) : mesh_format("%s" SUFFIX, path);
    return *output != NULL ? MESH_OK : MESH_ERROR_MEMORY;
}

static mesh_status check_output(const zipper *zip, const char *path) {
    struct stat existing;
    if (lstat(path, &existing) != 0) {
        return MESH_OK;
    }
    if (S_ISDIR(existing.st_mode)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s already exists, and is a folder", path);
    }
    return zip->force ? MESH_OK : MESH_FAIL(MESH_ERROR_ARGUMENT, "%s already exists; -f replaces it", path);
}

static mesh_status check_unchanged(const zip_input *input) {
    const struct stat *then = &input->status;
    struct stat now;
    if (stat(input->name, &now) != 0 || !is_same_file(&now, then) || now.st_size != then->st_size ||
        now.st_mtim.tv_sec != then->st_mtim.tv_sec || now.st_mtim.tv_nsec != then->st_mtim.tv_nsec) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s changed while it was read, so it is left as it is",
                         input->name);
    }
    return MESH_OK;
}

/* The work may take hours, so both names are looked at again when it is done. */
static mesh_status replace(zipper *zip, const zip_input *input, const char *path, cli_file **output) {
    MESH_TRY(check_output(zip, path));
    MESH_TRY(cli_file_create_like(path, &input->status, output));
    MESH_TRY(zip_transfer(zip, input, *output));
    MESH_TRY(zip->keep ? MESH_OK : check_unchanged(input));
    MESH_TRY(check_output(zip, path));
    MESH_TRY(cli_file_commit(*output));
    if (!zip->keep && unlink(input->name) != 0) {
        return MESH_FAIL(errno == EPERM || errno == EACCES ? MESH_ERROR_ARGUMENT : MESH_ERROR_SYSTEM,
                         "%s is written, but %s cannot be removed: %s", path, input->name, strerror(errno));
    }
    return MESH_OK;
}

static mesh_status to_file(zipper *zip, const zip_input *input) {
    char *path = NULL;
    MESH_TRY(name_output(zip, input->name, &path));
    cli_file *output = NULL;
    const mesh_status status = replace(zip, input, path, &output);
    cli_file_close(output);
    free(path);
    return status;
}

/* Before it is opened, since opening a pipe waits for a writer. */
static mesh_status check_replaceable(const zipper *zip, const char *path) {
    struct stat file;
    if ((zip->force ? stat : lstat)(path, &file) != 0 || S_ISDIR(file.st_mode)) {
        return MESH_OK;
    }
    if (S_ISLNK(file.st_mode)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s is a symbolic link; -f follows it, and so does -c", path);
    }
    if (!S_ISREG(file.st_mode)) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT, "%s is not a regular file; -c reads it all the same", path);
    }
    if (file.st_nlink > 1 && !zip->keep && !zip->force) {
        return MESH_FAIL(MESH_ERROR_ARGUMENT,
                         "%s has other hard links; -k keeps it, and -f removes this name", path);
    }
    return MESH_OK;
}

mesh_status zip_operand(zipper *zip, const char *path) {
    const bool is_stdin = strcmp(path, "-") == 0;
    const bool makes_file = !is_stdin && !zip->to_stdout && !zip->test;
    MESH_TRY(makes_file ? check_replaceable(zip, path) : MESH_OK);
    zip_input input = {.name = is_stdin ? "standard input" : path,
                       .descriptor = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC)};
    mesh_status status = MESH_OK;
    if (input.descriptor < 0 || fstat(input.descriptor, &input.status) != 0) {
        status = MESH_FAIL(MESH_ERROR_NOT_FOUND, "cannot open %s: %s", input.name, strerror(errno));
    } else if (S_ISDIR(input.status.st_mode)) {
        status = MESH_FAIL(MESH_ERROR_ARGUMENT, "%s is a folder; name the files in it", input.name);
    } else {
        status = makes_file ? to_file(zip, &input) : to_standard_output(zip, &input);
    }
    if (!is_stdin && input.descriptor >= 0) {
        close(input.descriptor);
    }
    return status;
}
