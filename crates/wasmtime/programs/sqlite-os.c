/* All that SQLite needs of an operating system for a database in memory. */
#include <string.h>

#include "sqlite3.h"

static int fixed_bytes(sqlite3_vfs *vfs, int size, char *bytes) {
    memset(bytes, 7, size);
    return size;
}

int sqlite3_os_init(void) {
    static sqlite3_vfs vfs = {
        .iVersion = 1, .mxPathname = 64, .zName = "none", .xRandomness = fixed_bytes};
    return sqlite3_vfs_register(&vfs, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }
