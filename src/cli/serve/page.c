#include "cli/serve/page.h"

#include <string.h>

#include "base/memory.h"
#include "cli/serve/page/files.h"

static const serve_page_file files[] = {SERVE_PAGE_FILES};

const serve_page_file *serve_find_page_file(const char *path) {
    for (size_t i = 0; i < MESH_COUNT(files); i++) {
        if (strcmp(path, files[i].path) == 0) {
            return &files[i];
        }
    }
    return NULL;
}
