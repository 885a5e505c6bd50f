/* Stands in for compilers and other tools while a project builds itself.

   It tells `inside/server.py` how it was called, and does what that answers. A large build calls it
   thousands of times, and it starts in a millisecond. Each message is a list of words: its length,
   then the words, each ended by a zero byte. An answer is `exit`, a status and a text to print; or
   `run`, with variables to set, `--` and a command, whose status goes back. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static void fail(const char *what) {
    perror(what);
    exit(126);
}

static void send_words(FILE *out, char **words) {
    int count = 0;
    while (words[count]) ++count;
    fprintf(out, "%d%c", count, 0);
    while (*words) fprintf(out, "%s%c", *words++, 0);
    fflush(out);
}

static char *receive_word(FILE *in) {
    char *word = NULL;
    if (getdelim(&word, &(size_t){0}, 0, in) < 0) fail("pants-cuda's shim got no answer");
    return word;
}

static int run(char **words) {
    int status;
    pid_t child = fork();
    if (!child) {
        while (strcmp(*words, "--")) putenv(*words++);
        execv(words[1], words + 1);
        fail(words[1]);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0) fail("fork");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int count, char **arguments) {
    /* A socket's path is too short for a sandbox's, so it is named from its own folder. */
    struct sockaddr_un address = {AF_UNIX, SOCKET};
    int here = open(".", O_RDONLY | O_CLOEXEC), server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (chdir("/") || connect(server, (void *)&address, sizeof address) || fchdir(here))
        fail("pants-cuda's shim");
    FILE *in = fdopen(server, "r"), *out = fdopen(fcntl(server, F_DUPFD_CLOEXEC, 3), "w");
    send_words(out, (char *[]){getcwd(NULL, 0), NULL});
    send_words(out, environ);
    send_words(out, arguments);
    for (;;) {
        int length = atoi(receive_word(in));
        char **words = calloc(length + 1, sizeof *words), status[16];
        for (int n = 0; n < length; ++n) words[n] = receive_word(in);
        if (!strcmp(words[0], "exit")) return fputs(words[2], stderr), atoi(words[1]);
        sprintf(status, "%d", run(words + 1));
        send_words(out, (char *[]){status, NULL});
    }
}
