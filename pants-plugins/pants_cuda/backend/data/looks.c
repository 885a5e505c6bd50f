/* Preloaded into a build's programs, only to make them faster.

   CMake and gcc look at paths by the hundred thousand, and `confine.c` would stop them for each.
   Every mount is also a link in the build's root, so a call that changes nothing can be
   pointed at the real place here. It passes with a mark in its last argument. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The mark holds for one path, and is wiped, since later calls inherit the register. */
static long translated(long call, const char *path, long second, long third) {
    __asm__ volatile("mov %4, %%r9; syscall; xor %%r9d, %%r9d"
                     : "+a"(call)
                     : "D"(path), "S"(second), "d"(third), "r"((long)path ^ TRANSLATED)
                     : "rcx", "r9", "r11", "memory");
    return call < 0 ? (errno = -call, -1) : call;
}

static long traced(long call, const char *path, long second, long third) {
    return syscall(call, path, second, third);
}

/* Closes the file, and gives its path. */
static int path_of(int file, char *path, typeof(traced) how) {
    char name[32];
    if (file < 0) return 0;
    sprintf(name, "/proc/self/fd/%d", file);
    long length = how(SYS_readlink, name, (long)path, PATH_MAX - 1);
    close(file);
    path[length < 0 ? 0 : length] = 0;
    return length > 0;
}

static int may_be_the_machines(const char *path) {
    if (!strncmp(path, "/pants-cuda/", 12)) return 0;
    return strstr(path, "/proc") || strstr(path, "/dev") || strstr(path, ".so.");
}

static long look(long call, const char *path, long argument) {
    static __thread char root[PATH_MAX];
    char real[2 * PATH_MAX];
    int plain = path && !strstr(path, "..") && strlen(path) < PATH_MAX / 2;
    if (plain && *path != '/') return translated(call, path, argument, 0);
    if (!plain || may_be_the_machines(path) ||
        (!*root && !path_of(traced(SYS_open, "/", O_PATH | O_CLOEXEC, 0), root, translated)))
        return traced(call, path, argument, 0);
    strcpy(stpcpy(real, root), path);
    return translated(call, real, argument, 0);
}

int access(const char *path, int mode) { return look(SYS_access, path, mode); }

int __xstat(int version, const char *path, struct stat *facts) {
    return look(SYS_stat, path, (long)facts);
}

int __lxstat(int version, const char *path, struct stat *facts) {
    if (look(SYS_lstat, path, (long)facts)) return -1;
    /* A mount must seem to be what it leads to. */
    return S_ISLNK(facts->st_mode) ? traced(SYS_lstat, path, (long)facts, 0) : 0;
}

__asm__(".globl __xstat64, __lxstat64; __xstat64 = __xstat; __lxstat64 = __lxstat");

/* glibc's own asks about each folder on the way. */
char *realpath(const char *path, char *given) {
    char seen[PATH_MAX];
    if (!path_of(look(SYS_open, path, O_PATH | O_CLOEXEC), seen, traced)) return NULL;
    return given ? strcpy(given, seen) : strdup(seen);
}

char *__realpath_chk(const char *path, char *given, size_t room) { return realpath(path, given); }
