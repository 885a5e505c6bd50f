/* Runs a build in a file system of its own, with no network. It needs no privilege.

       confine LOG MACHINE RUNNER PORT [SEEN REAL]... -- PROGRAM [ARGUMENT]...

   A build writes its folder's path into what it makes, so that path must be the same everywhere.
   Namespaces would do it, but Docker and Ubuntu forbid them. So seccomp stops each system call that
   takes a path, and this tracer points it at the real place. The build sees each REAL at its SEEN.
   The first pair that fits counts. The last is the root, and only that may be written to.

   A program for another platform goes to RUNNER. `uname` gives MACHINE. Folders list in order.
   The one connection that it may make is to PROXY_PORT on this machine, which leads to PORT.
   LOG gets records of a kind, a program and a path: see `inside/tree.py`. */

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof array / sizeof *array)
#define LONG_PATH (2 * PATH_MAX)
enum { REDIRECTED = 1, ANSWERED }; /* What was done with a call. */
enum { STATX = 332, FIRST_UNKNOWN = 437, FACCESSAT2 = 439, IO_URING_SETUP = 425 };

/* A letter for each argument. `d` is the folder of the path after it. A path is looked at (l),
   written (w), opened with the flags after it (o), run (x), a new folder (m), or the target of a
   new link (t). */
static const char *const arguments[] = {
    [SYS_open] = "o", [SYS_openat] = "do", [SYS_creat] = "w", [SYS_execve] = "x",
    [SYS_stat] = "l", [SYS_lstat] = "l", [SYS_newfstatat] = "dl", [STATX] = "dl",
    [SYS_access] = "l", [SYS_faccessat] = "dl", [FACCESSAT2] = "dl", [SYS_chdir] = "l",
    [SYS_readlink] = "l", [SYS_readlinkat] = "dl", [SYS_statfs] = "l", [SYS_truncate] = "w",
    [SYS_rename] = "ww", [SYS_renameat] = "dwdw", [SYS_renameat2] = "dwdw",
    [SYS_link] = "ww", [SYS_linkat] = "dwdw", [SYS_symlink] = "tw", [SYS_symlinkat] = "tdw",
    [SYS_mkdir] = "m", [SYS_mkdirat] = "dm", [SYS_mknod] = "w", [SYS_mknodat] = "dw",
    [SYS_rmdir] = "w", [SYS_unlink] = "w", [SYS_unlinkat] = "dw",
    [SYS_chmod] = "w", [SYS_fchmodat] = "dw", [SYS_chown] = "l", [SYS_lchown] = "l",
    [SYS_fchownat] = "dl", [SYS_utime] = "l", [SYS_utimes] = "l", [SYS_futimesat] = "dl",
    [SYS_utimensat] = "dl", [SYS_getxattr] = "l", [SYS_lgetxattr] = "l", [SYS_listxattr] = "l",
    [SYS_llistxattr] = "l", [SYS_setxattr] = "l", [SYS_lsetxattr] = "l", [SYS_removexattr] = "l",
    [SYS_lremovexattr] = "l", [SYS_inotify_add_watch] = "-l",
    [SYS_getcwd] = "", [SYS_getdents64] = "", [SYS_uname] = "", [SYS_connect] = "",
    [SYS_sendto] = "", [SYS_bind] = "",
};

/* All that is taken from the machine: what every manylinux program may count on. */
static const char *const system_libraries[] = {
    "libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libutil.so.1",
    "libresolv.so.2", "libnss_dns.so.2", "libgcc_s.so.1", "libstdc++.so.6", "libz.so.1",
    "ld-linux-x86-64.so.2",
};

typedef struct user_regs_struct Registers;
typedef unsigned long long Word;

typedef struct {
    pid_t pid;
    Registers before; /* As the system call that is under way found them. */
    int asks_for_name; /* It has just connected to a name server. */
} Task;

static Task tasks[1 << 13];
static char **pairs, *machine, *runner;
static int pair_count, log_file, proxy_port;

static Task *task_of(pid_t pid) {
    Task *unused = NULL, *task = tasks;
    for (; task->pid; ++task) {
        if (task->pid == pid) return task;
        if (task->pid < 0) unused = task;
    }
    if (!unused && task == tasks + COUNT(tasks) - 1) abort();
    task = unused ? unused : task;
    *task = (Task){pid};
    return task;
}

static Word *argument(Registers *r, int index) {
    return (Word *[]){&r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9}[index];
}

/* Reads as much as is there, since the end of the mapping may come first. */
static long peek(pid_t pid, Word address, void *data, size_t size) {
    size_t first = 4096 - address % 4096 < size ? 4096 - address % 4096 : size;
    struct iovec here = {data, size};
    struct iovec there[] = {{(void *)address, first}, {(void *)(address + first), size - first}};
    return process_vm_readv(pid, &here, 1, there, 2, 0);
}

static int peek_text(pid_t pid, Word address, char *text) {
    for (long size = 256; size <= PATH_MAX; size *= 16) {
        long got = peek(pid, address, text, size);
        if (got > 0 && memchr(text, 0, got)) return 1;
    }
    return 0;
}

static void poke(pid_t pid, Word address, const void *data, size_t size) {
    struct iovec here = {(void *)data, size}, there = {(void *)address, size};
    if (process_vm_writev(pid, &here, 1, &there, 1, 0) == (long)size) return;
    /* Only ptrace makes a stack grow. */
    ptrace(PTRACE_PEEKDATA, pid, address, 0);
    process_vm_writev(pid, &here, 1, &there, 1, 0);
}

/* Puts data on the unused part of the task's stack, and returns its address there. */
static Word push(pid_t pid, Word *top, const void *data, size_t size) {
    *top = (*top - size) & ~15ull;
    poke(pid, *top, data, size);
    return *top;
}

static const char *below(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && strchr("/", path[length]) ? path + length : NULL;
}

/* Turns a path from one side of the pairs to the other. Returns the pair's number, or -1. */
static int swap(const char *path, int side, char *result) {
    for (int pair = 0; pair < pair_count; ++pair) {
        const char *rest = below(path, pairs[2 * pair + side]);
        if (!rest) continue;
        const char *other = pairs[2 * pair + !side];
        snprintf(result, LONG_PATH, "%s%s", other, *other || *rest ? rest : "/");
        return pair;
    }
    return -1;
}

static int is_the_machines(const char *path) {
    if (below(path, "/proc") && path[5] && path[6] >= '0' && path[6] <= '9') return 1;
    if (strncmp(path, "/lib", 4) && strncmp(path, "/usr/lib", 8)) return 0;
    for (size_t n = 0; n < COUNT(system_libraries); ++n)
        if (!strcmp(strrchr(path, '/') + 1, system_libraries[n])) return 1;
    return 0;
}

static void link_in_proc(pid_t pid, const char *name, char *target) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    long length = readlink(path, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = 0;
}

/* Drops `.`, `..` and doubled slashes from an absolute path, whatever links it passes. */
static void normalise(char *path) {
    char *copy = strdup(path), *rest, *end = path;
    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        if (!strcmp(name, "..")) while (end > path && *--end != '/') {}
        else if (strcmp(name, ".")) end += sprintf(end, "/%s", name);
    }
    strcpy(end, end == path ? "/" : "");
    free(copy);
}

static int stays_inside(const char *real) {
    char folder[LONG_PATH], resolved[PATH_MAX], seen[LONG_PATH];
    strcpy(folder, real);
    if (strcmp(strrchr(folder, '/'), "/..")) *strrchr(folder, '/') = 0;
    int file = open(folder, O_PATH);
    if (file < 0) return 0;
    sprintf(folder, "fd/%d", file);
    link_in_proc(getpid(), folder, resolved);
    close(file);
    return swap(resolved, 1, seen) >= 0;
}

/* Gives the real, absolute path. Returns whether the system call needs that in place of its own. */
static int locate(pid_t pid, int folder, const char *path, char *real) {
    char seen[LONG_PATH], base[PATH_MAX], name[32] = "cwd";
    if (*path == '/') {
        strcpy(seen, path);
        if (!strstr(path, "..") && (strstr(path, "//") || strstr(path, "/./"))) normalise(seen);
        if (is_the_machines(seen)) strcpy(real, seen);
        else swap(seen, 0, real);
    } else {
        if (folder != AT_FDCWD) sprintf(name, "fd/%d", folder);
        link_in_proc(pid, name, base);
        snprintf(real, LONG_PATH, "%s/%s", base, path);
        if (swap(real, 1, seen) < 0) return 0;
    }
    if (!strstr(path, "..") || stays_inside(real)) return *path == '/' && strcmp(real, path);
    /* It leaves a mount, or the root, by `..`. */
    normalise(seen);
    swap(seen, 0, real);
    return 1;
}

static void record(pid_t pid, char kind, const char *text) {
    char program[PATH_MAX];
    link_in_proc(pid, "exe", program);
    dprintf(log_file, "%c%s%c%s%c", kind, program, 0, text, 0);
}

/* The kernel would look for a script's interpreter in the machine's folders. */
static void start_interpreter(pid_t pid, Registers *r, Word *top, char *real) {
    for (int depth = 0; depth < 4; ++depth) {
        char head[257] = {0}, *program = head + 2, *option = "";
        int file = access(real, X_OK) ? -1 : open(real, O_RDONLY);
        if (file < 0) return;
        long length = read(file, head, sizeof head - 1);
        close(file);
        if (length > 2 && !strncmp(head, "#!", 2)) {
            char *end = head + strcspn(head, "\r\n");
            while (end[-1] == ' ' || end[-1] == '\t') --end;
            *end = 0;
            program += strspn(program, " \t");
            option = program + strcspn(program, " \t");
            if (*option) *option++ = 0;
            option += strspn(option, " \t");
        } else if (!strncmp(head, "MZ", 2) || (!strncmp(head, "\177ELF", 4) && head[18] != 62)) {
            program = runner;
        } else {
            return;
        }
        size_t count = 0, room = 256;
        Word *words = malloc(room * sizeof *words), word;
        Word name = words[count++] = push(pid, top, program, strlen(program) + 1);
        if (*option) words[count++] = push(pid, top, option, strlen(option) + 1);
        words[count++] = r->rdi;
        for (Word at = r->rsi + 8; peek(pid, at, &word, 8) == 8 && word; at += 8) {
            if (count + 2 > room) words = realloc(words, (room *= 2) * sizeof *words);
            words[count++] = word;
        }
        words[count++] = 0;
        r->rsi = push(pid, top, words, count * sizeof *words);
        r->rdi = name;
        free(words);
        locate(pid, AT_FDCWD, program, real);
    }
}

static int refuse(Registers *r, int error) {
    r->orig_rax = -1;
    r->rax = -error;
    return ANSWERED;
}

static int redirect_paths(pid_t pid, Registers *r, const char *kinds) {
    char path[PATH_MAX], real[LONG_PATH], seen[LONG_PATH];
    Word top = r->rsp - 128; /* Below the red zone. */
    int changed = 0;
    for (int n = 0; kinds[n]; ++n) {
        char kind = kinds[n];
        if (strchr("d-", kind) || !peek_text(pid, *argument(r, n), path) || !*path) continue;
        if (*path != '/' && (kind == 't' || (strchr("lm", kind) && !strstr(path, "..")))) continue;
        int folder = n && kinds[n - 1] == 'd' ? (int)*argument(r, n - 1) : AT_FDCWD;
        int moved = locate(pid, folder, path, real), pair = swap(real, 1, seen);
        if (kind == 'o') kind = *argument(r, n + 1) & (O_ACCMODE | O_CREAT | O_TRUNC) ? 'w' : 'r';
        /* Most calls are searches, and one that is answered now needn't stop again as it ends. */
        if (moved && strchr("lr", kind) && lstat(real, &(struct stat){0}) && errno == ENOENT)
            return refuse(r, ENOENT);
        if (pair == pair_count - 1 && strchr("rwx", kind)) record(pid, kind, seen);
        else if (kind == 'w' && pair >= 0 && strcmp(seen, real)) return refuse(r, EROFS);
        if (kind == 'x') start_interpreter(pid, r, &top, real), moved = 1;
        if (moved) *argument(r, n) = push(pid, &top, real, strlen(real) + 1);
        changed |= moved;
    }
    return changed;
}

/* A name server is pretended, so that the question tells which host the build wanted. */
static int guard_network(Task *task, Registers *r) {
    char data[PATH_MAX] = {0};
    struct sockaddr_in *address = (void *)data;
    if (r->orig_rax == SYS_sendto) {
        if (!task->asks_for_name) return r->r8 ? refuse(r, ENETUNREACH) : 0;
        task->asks_for_name = 0;
        peek(task->pid, r->rsi, data, r->rdx < 512 ? r->rdx : 512);
        for (unsigned at = 12, length; (length = (unsigned char)data[at]); at += length + 1)
            data[at] = '.';
        record(task->pid, 'n', data + 13);
        return refuse(r, ENETUNREACH);
    }
    peek(task->pid, r->rsi, data, r->rdx < 128 ? r->rdx : 128);
    if (address->sin_family == AF_UNIX) return data[2] && data[2] != '/' ? 0 : refuse(r, ENOENT);
    if (r->orig_rax == SYS_bind) return address->sin_port ? refuse(r, EACCES) : 0;
    if (ntohs(address->sin_port) == 53) return task->asks_for_name = 1, refuse(r, 0);
    if (address->sin_family == AF_INET && address->sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
        ntohs(address->sin_port) == PROXY_PORT) {
        Word top = r->rsp - 128;
        address->sin_port = htons(proxy_port);
        r->rsi = push(task->pid, &top, address, sizeof *address);
        return REDIRECTED;
    }
    unsigned char *host = (void *)&address->sin_addr;
    sprintf(data + 128, "%d.%d.%d.%d", host[0], host[1], host[2], host[3]);
    record(task->pid, 'n', address->sin_family == AF_INET ? data + 128 : "an IPv6 address");
    return refuse(r, ENETUNREACH);
}

/* Returns whether the call must stop again as it ends. */
static int enter(Task *task) {
    Registers r;
    if (ptrace(PTRACE_GETREGS, task->pid, 0, &r)) return 0;
    task->before = r;
    Word call = r.orig_rax;
    if (call >= COUNT(arguments) || !arguments[call]) return 0;
    int network = call == SYS_connect || call == SYS_sendto || call == SYS_bind;
    int changed = network ? guard_network(task, &r) : redirect_paths(task->pid, &r, arguments[call]);
    if (changed) ptrace(PTRACE_SETREGS, task->pid, 0, &r);
    if (changed) return changed == REDIRECTED;
    return call == SYS_readlink || call == SYS_readlinkat || !(network || *arguments[call]);
}

static int by_name(const void *one, const void *other) {
    return strcmp((*(struct dirent64 **)one)->d_name, (*(struct dirent64 **)other)->d_name);
}

static void sort_entries(pid_t pid, Word address, long size) {
    char *data = malloc(size), *sorted = malloc(size), *end = sorted;
    struct dirent64 **entries = malloc(size);
    size_t count = 0;
    if (peek(pid, address, data, size) == size) {
        for (char *at = data; at < data + size; at += entries[count++]->d_reclen)
            entries[count] = (void *)at;
        qsort(entries, count, sizeof *entries, by_name);
        for (size_t n = 0; n < count; ++n) end = mempcpy(end, entries[n], entries[n]->d_reclen);
        poke(pid, address, sorted, size);
    }
    free(data), free(sorted), free(entries);
}

/* Gives back the call's own arguments, and spells the paths in its answer as the build sees them. */
static void leave(Task *task) {
    Registers now, r = task->before;
    char real[LONG_PATH] = {0}, seen[LONG_PATH];
    if (ptrace(PTRACE_GETREGS, task->pid, 0, &now)) return;
    long result = r.rax = now.rax;
    Word call = r.orig_rax;
    if (result > 0 && (call == SYS_getcwd || call == SYS_readlink || call == SYS_readlinkat)) {
        int n = call == SYS_getcwd ? 0 : call == SYS_readlink ? 1 : 2;
        peek(task->pid, *argument(&r, n), real, result);
        Word room = *argument(&r, n + 1);
        /* A path that fills the buffer may be cut short, and the caller will ask again. */
        if (*real == '/' && (!n || (Word)result < room) && swap(real, 1, seen) >= 0) {
            r.rax = strlen(seen) + !n < room ? strlen(seen) + !n : room;
            poke(task->pid, *argument(&r, n), seen, strlen(seen) < room ? strlen(seen) + 1 : room);
        }
    } else if (result > 0 && call == SYS_getdents64) {
        sort_entries(task->pid, r.rsi, result);
    } else if (!result && call == SYS_uname) {
        poke(task->pid, r.rdi + offsetof(struct utsname, nodename), "localhost", 10);
        poke(task->pid, r.rdi + offsetof(struct utsname, machine), machine, strlen(machine) + 1);
    }
    ptrace(PTRACE_SETREGS, task->pid, 0, &r);
}

static void install_filter(void) {
    struct sock_filter code[2 * COUNT(arguments) + 24], *next = code;
#define LOAD(field) *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, \
                                                           offsetof(struct seccomp_data, field))
#define IF(test, value, skip) *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | test, value, 0, skip)
#define RETURN(action) *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action)
    /* From `looks.c`. */
    LOAD(args[0]), *next++ = (struct sock_filter)BPF_STMT(BPF_MISC | BPF_TAX, 0);
    LOAD(args[5]), *next++ = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_XOR | BPF_X, 0);
    IF(BPF_JEQ, TRANSLATED, 1), RETURN(SECCOMP_RET_ALLOW);
    LOAD(nr);
    /* This is how glibc spells `fstat`, which has no path. */
    IF(BPF_JEQ, SYS_newfstatat, 4), LOAD(args[3]);
    IF(BPF_JSET, AT_EMPTY_PATH, 1), RETURN(SECCOMP_RET_ALLOW), RETURN(SECCOMP_RET_TRACE);
    for (unsigned call = 0; call < COUNT(arguments); ++call)
        if (arguments[call]) IF(BPF_JEQ, call, 1), RETURN(SECCOMP_RET_TRACE);
    /* Programs do without newer calls, as they must on an older kernel. */
    IF(BPF_JGE, FIRST_UNKNOWN, 1), RETURN(SECCOMP_RET_ERRNO | ENOSYS);
    IF(BPF_JEQ, IO_URING_SETUP, 1), RETURN(SECCOMP_RET_ERRNO | ENOSYS);
    IF(BPF_JEQ, SYS_execveat, 1), RETURN(SECCOMP_RET_ERRNO | ENOSYS);
    RETURN(SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {next - code, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) _exit(CANNOT_TRACE);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) _exit(CANNOT_TRACE);
}

int main(int count, char **words) {
    log_file = open(words[1], O_WRONLY | O_APPEND | O_CLOEXEC);
    machine = words[2], runner = words[3], proxy_port = atoi(words[4]), pairs = words + 5;
    while (strcmp(pairs[2 * pair_count], "--")) ++pair_count;
    char **program = pairs + 2 * pair_count + 1;

    int status, traced[2];
    if (log_file < 0 || pipe2(traced, O_CLOEXEC)) return CANNOT_TRACE;
    pid_t build = fork();
    if (!build) {
        close(traced[1]);
        if (read(traced[0], &status, 1) != 1) _exit(CANNOT_TRACE);
        install_filter();
        execv(*program, program);
        perror(*program);
        _exit(127);
    }
    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL |
                   PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                   PTRACE_O_TRACEEXEC;
    if (ptrace(PTRACE_SEIZE, build, 0, options) || write(traced[1], "", 1) != 1)
        return CANNOT_TRACE;
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        Task *task = task_of(pid);
        if (!WIFSTOPPED(status)) {
            task->pid = -1;
            if (pid == build) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            continue;
        }
        int event = status >> 16, signal = event ? 0 : WSTOPSIG(status), again = 0;
        if (event == PTRACE_EVENT_SECCOMP) again = enter(task);
        if (signal == (SIGTRAP | 0x80)) leave(task), signal = 0;
        ptrace(again ? PTRACE_SYSCALL : PTRACE_CONT, pid, 0, signal);
    }
    return CANNOT_TRACE;
}
