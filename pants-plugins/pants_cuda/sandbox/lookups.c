/* Preloaded into compilers and linkers, it reports each file that they look for and don't find.

   A sandbox holds only some of the repository. The plugin checks each report against the checkout,
   and runs the step again with whatever is there. `lookups.py` names the kinds of report.
   It also keeps this machine's files, clock and random addresses from the compilers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int compiler, assembler, linker;

static int starts(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static int is_program(const char *name) {
    const char *dash = strrchr(program_invocation_short_name, '-');
    return !strcmp(dash ? dash + 1 : program_invocation_short_name, name);
}

/* One write, so that the reports of programs that run side by side don't mix. */
static void report(char kind, const char *path) {
    char record[PIPE_BUF];
    int saved = errno, length = snprintf(record, sizeof record, "%c%c%s", 0, kind, path);
    if (length < (int)sizeof record && write(REPORTS, record, length + 1) < 0) {}
    errno = saved;
}

__attribute__((constructor)) static void start(void) {
    compiler = starts(program_invocation_short_name, "cc1");
    assembler = is_program("as");
    linker = is_program("ld") || is_program("ld.bfd");
    if (compiler || assembler || linker) report('!', "");
}

static int is_ours(const char *path) {
    return starts(path, MOUNTS "/") || starts(path, WORK "/");
}

/* A project's own build writes its absolute paths into macros and generated headers. */
static const char *from_root(const char *path) {
    if (starts(path, REPOSITORY "/")) return path + sizeof REPOSITORY;
    return starts(path, TOP "/") ? path + sizeof TOP : path;
}

static void missed(char kind, const char *path) {
    if (errno != ENOENT && errno != ENOTDIR) return;
    if (starts(path, LAUNCHER "/")) {
        if (kind == 'o') report('u', path + sizeof LAUNCHER);
    } else if (*path && !is_ours(path) && (*path != '/' || kind == 'o')) {
        report(assembler ? 'a' : kind, path);
    }
}

static int is_below(const char *path, const char *folder) {
    char real[PATH_MAX];
    return realpath(folder, real) && starts(path, real) && strchr("/", path[strlen(real)]);
}

/* Whether a compiler would read a file of this machine, which no cache key accounts for. */
static int is_outside(const char *path) {
    char folder[PATH_MAX], real[PATH_MAX];
    if (!(compiler || assembler || linker) || is_ours(path)) return 0;
    if (*path != '/' && !strstr(path, "../")) return 0;
    if (starts(path, "/proc/") || starts(path, "/dev/") || starts(path, "/sys/")) return 0;
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') - path + 1), path);
    if (!realpath(folder, real)) return 0;
    if (is_below(real, ".") || is_below(real, GCC) || is_below(real, NVCC)) return 0;
    errno = ENOENT;
    return 1;
}

/* The licences of CUB and Thrust ask for a notice in whatever is compiled from them. */
static void found(const char *path) {
    static int told;
    if (told || !compiler || !is_ours(path)) return;
    if ((told = strstr(path, "/cub/") || strstr(path, "/thrust/"))) report('c', "");
}

int open(const char *path, int flags, ...) {
    va_list more;
    va_start(more, flags);
    int mode = va_arg(more, int), reads = (flags & O_ACCMODE) == O_RDONLY;
    va_end(more);
    path = from_root(path);
    int file = reads && is_outside(path) ? -1 : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (file < 0 && reads && (compiler || assembler || linker || *path != '/')) missed('o', path);
    if (file >= 0) found(path);
    return file;
}

FILE *fopen(const char *path, const char *mode) {
    static FILE *(*next)(const char *, const char *);
    if (!next) next = dlsym(RTLD_NEXT, "fopen");
    path = from_root(path);
    FILE *file = *mode == 'r' && is_outside(path) ? NULL : next(path, mode);
    if (!file && *mode == 'r' && (compiler || assembler || linker || *path != '/')) missed('o', path);
    return file;
}

int access(const char *path, int mode) {
    int result = syscall(SYS_access, path = from_root(path), mode);
    if (result) missed('s', path);
    return result;
}

int stat(const char *path, struct stat *status) {
    int result = syscall(SYS_stat, path = from_root(path), status);
    if (result) missed('s', path);
    else status->st_mtim = (struct timespec){EPOCH, 0};
    return result;
}

/* To `#pragma once`, equal files with equal times are one file. In a sandbox the times are a matter
   of chance, so each file gets a time of its own, made from its real path. */
int fstat(int file, struct stat *status) {
    char link[64], path[PATH_MAX];
    int result = syscall(SYS_fstat, file, status);
    if (result) return result;
    status->st_mtim = (struct timespec){EPOCH, 0};
    if (!compiler || !syscall(SYS_access, TWINS, F_OK)) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    unsigned long hash = 0;
    for (long left = readlink(link, path, sizeof path); left > 0; --left)
        hash = (hash ^ (unsigned char)path[left - 1]) * 0x100000001b3;
    status->st_mtime = hash >> 2;
    return 0;
}

/* `__TIMESTAMP__` is made from a file's time, which SOURCE_DATE_EPOCH doesn't cover. */
struct tm *localtime(const time_t *moment) {
    static const time_t epoch = EPOCH;
    return gmtime(compiler ? &epoch : moment);
}

/* cicc hashes its pointers, and the order of the hashes can show in its PTX. So its heap lies at the
   same addresses in every run, far below where the kernel puts things. Turning randomisation off
   would do that too, but a container may forbid it. Each piece starts at a huge page and has one to
   spare, or some kernels would move it. */
void *mmap(void *place, size_t size, int protection, int flags, int file, off_t offset) {
    static size_t lowest = 1UL << 45;
    const size_t huge = 2 << 20;
    if (!place && is_program("cicc"))
        place = (void *)__atomic_sub_fetch(&lowest, (size / huge + 2) * huge, __ATOMIC_RELAXED);
    return (void *)syscall(SYS_mmap, place, size, protection, flags, file, offset);
}

/* The names under which programs built for an older glibc, or for large files, call these. */
int __xstat(int version, const char *path, struct stat *status) { return stat(path, status); }
int __fxstat(int version, int file, struct stat *status) { return fstat(file, status); }
#define ALIAS(name) __asm__(".globl " #name "64\n.set " #name "64, " #name);
ALIAS(open) ALIAS(fopen) ALIAS(stat) ALIAS(fstat) ALIAS(__xstat) ALIAS(__fxstat) ALIAS(mmap)
