/* Usage: thin host|device INPUT OUTPUT [--toolchain|--pytorch|--python FOLDER/]...

   Writes the tokens that stay, each at its own file, line and column. Nothing else of the input
   reaches the output, so two texts that differ only in what goes give the same bytes. It exits with
   1 and a reason if it can't read the text. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "thin.h"

Source source;

void give_up(const char *why) {
    puts(why);
    exit(1);
}

void *with_room(void *items, int count, int *room, size_t size) {
    if (count < *room) return items;
    *room = 2 * count + 1024;
    if (!(items = realloc(items, *room * size))) give_up("out of memory");
    return items;
}

bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static bool is_pragma(const Directive *directive, const char *const *starts) {
    const char *text = source.text + directive->at;
    for (; *starts; ++starts)
        if (starts_with(text, "#pragma ") && starts_with(text + strlen("#pragma "), *starts))
            return true;
    return false;
}

/* Whether it lasts beyond the next declaration or statement, and so stays even if that goes. */
static bool is_stateful(const Directive *directive) {
    static const char *const BRIEF[] = {
        "unroll",      "nounroll",           "GCC unroll",
        "GCC ivdep",   "omp parallel",       "omp simd",
        "omp for",     "omp critical",       "omp atomic",
        "omp barrier", "hd_warning_disable", "nv_exec_check_disable",
        NULL};
    return !is_pragma(directive, BRIEF);
}

/* Something that is open in the output, and is taken back if it closes with nothing in it. */
typedef struct {
    int start; /* In `output`. */
    int closer; /* The token `}`, or 0 for `#pragma GCC diagnostic push`. */
} Opened;

enum { WIDEST = 4096 }; /* gcc records no column beyond this. */
static LIST(char) output;
static LIST(Opened) empty;
static const Place
    *place; /* Of the output's last line. With none, the next token says where it is. */
static int line, column;

static void put(const char *text, int length) {
    for (int n = 0; n < length; ++n) {
        APPEND(output, text[n]);
        line += text[n] == '\n';
        column = text[n] == '\n' ? 0 : column + 1;
    }
}

static void end_line(void) {
    if (output.count && output.items[output.count - 1] != '\n') put("\n", 1);
    column = 0;
}

static bool is_same(const Place *one, const Place *other) {
    return one == other ||
           (one && one->length == other->length && one->system == other->system &&
            one->in_c == other->in_c &&
            !memcmp(source.text + one->name, source.text + other->name, one->length));
}

static void move_to(const Token *token) {
    const Place *wanted = &source.places.items[token->place];
    /* A marker in the middle of a line starts its columns anew. */
    bool restarts = place != wanted && token->line == line && column;
    if (restarts || !is_same(place, wanted) || token->line < line || token->line > line + 8) {
        char number[32];
        end_line();
        put(number, sprintf(number, "# %d ", token->line));
        put(source.text + wanted->name, wanted->length);
        put(" 3 4", wanted->system ? 2 + 2 * wanted->in_c : 0);
        put("\n", 1);
        line = token->line;
    }
    place = wanted;
    while (line < token->line) put("\n", 1);
    int gap = token->at;
    while (source.text[gap - 1] == ' ') --gap;
    if (column && !token[-1].dropped && gap == token[-1].at + token[-1].length) {
        put(source.text + gap, token->at - gap);
        return;
    }
    int reach = token->at < WIDEST ? token->at : WIDEST;
    const char *start = memrchr(source.text + token->at - reach, '\n', reach);
    if (column) put(" ", 1);
    while (start && column < source.text + token->at - start - 1) put(" ", 1);
}

/* Whether it has taken back all since the opening. */
static bool closes_nothing(int closer) {
    if (!empty.count || empty.items[empty.count - 1].closer != closer) return false;
    output.count = empty.items[--empty.count].start;
    place = NULL;
    return true;
}

static void put_directive(const Directive *directive) {
    const char *text = source.text + directive->at;
    bool in_push = empty.count && !empty.items[empty.count - 1].closer;
    if (starts_with(text, "#pragma GCC diagnostic pop") && closes_nothing(0)) return;
    if (starts_with(text, "#pragma GCC diagnostic push")) APPEND(empty, output.count, 0);
    else if (!in_push || !starts_with(text, "#pragma GCC diagnostic ignored")) empty.count = 0;
    end_line();
    put(text, directive->length);
    put("\n", 1);
    place = NULL;
}

/* Whether an earlier scope has declared the same namespace, or it is none. */
static bool is_repeated(int index) {
    static LIST(unsigned long) seen;
    unsigned long path = 0;
    for (int scope = index; scope >= 0; scope = source.scopes.items[scope].outer)
        for (int n = source.scopes.items[scope].begin; n <= source.scopes.items[scope].brace; ++n)
            path = path * 1000003 + WORD(n);
    if (WORD(source.scopes.items[index].begin) == W_extern) return true;
    for (int n = 0; n < seen.count; ++n)
        if (seen.items[n] == path) return true;
    APPEND(seen, path);
    return false;
}

static void put_tokens(void) {
    int directive = 0, unit = 0, scope = 0, header_end = 0;
    for (int n = FIRST_TOKEN; n <= source.tokens.count; ++n) {
        for (;
             directive < source.directives.count && source.directives.items[directive].before == n;
             ++directive)
            if (!TOKEN(n).dropped || is_stateful(&source.directives.items[directive]))
                put_directive(&source.directives.items[directive]);
        if (n == source.tokens.count) break;
        for (; unit < source.units.count && source.units.items[unit].begin == n; ++unit) {
            const Unit *body = &source.units.items[unit];
            if (body->stand_in && UNIT(body->owner).kept)
                put(body->stand_in, strlen(body->stand_in));
        }
        if (TOKEN(n).dropped || (WORD(n) == '}' && closes_nothing(n))) continue;
        if (scope < source.scopes.count && source.scopes.items[scope].begin == n) {
            int brace = source.scopes.items[scope].brace;
            if (is_repeated(scope++)) {
                APPEND(empty, output.count, TOKEN(brace).partner);
                header_end = brace + 1;
            }
        }
        if (n >= header_end) empty.count = 0;
        move_to(&TOKEN(n));
        put(source.text + TOKEN(n).at, TOKEN(n).length);
    }
    end_line();
}

static void read_file(const char *path) {
    struct stat status;
    FILE *file = fopen(path, "rb");
    if (!file || fstat(fileno(file), &status)) give_up("it can't be opened");
    if (status.st_size > INT_MAX / 4) give_up("it is over 512 MiB");
    char *text = calloc(status.st_size + 1, 1);
    if (!text || fread(text, 1, status.st_size, file) != (size_t)status.st_size)
        give_up("it can't be read");
    source.text = text;
    source.size = status.st_size;
}

int main(int count, char **words) {
    if (count < 4) give_up("it lacks arguments");
    source.for_device = !strcmp(words[1], "device");
    source.folders = words + 4;
    read_file(words[2]);
    read_tokens();
    find_units();
    choose_units();
    /* The compilers take the source's name from the first line, and gcc its folder from the second.
     */
    const char *second = strchrnul(source.text, '\n') + 1, *third = strchrnul(second, '\n') + 1;
    put(source.text, (starts_with(third - 4, "//\"") ? third : second) - source.text);
    put_tokens();
    FILE *file = fopen(words[3], "wb");
    if (!file || fwrite(output.items, 1, output.count, file) != (size_t)output.count ||
        fclose(file))
        give_up("it can't be written");
    return 0;
}
