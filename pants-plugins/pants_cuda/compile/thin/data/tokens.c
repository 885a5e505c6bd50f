/* Reads preprocessed text into tokens, each with its file and line, and pairs the brackets. */
#define _GNU_SOURCE
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "thin.h"

/* With a margin of `;` at both ends, looking a few tokens back or ahead needs no test. */
enum { MARGIN = 4, SLOTS = 1 << 21 };
static int slots[SLOTS];

static int *slot_of(const char *name, int length, const char *(*spelling)(int, int *)) {
    unsigned hash = 2166136261u;
    for (int n = 0; n < length; ++n) hash = (hash ^ (unsigned char)name[n]) * 16777619u;
    for (;; ++hash) {
        int *slot = &slots[hash % SLOTS], known;
        if (!*slot) return slot;
        const char *other = spelling(*slot, &known);
        if (known == length && !memcmp(other, name, length)) return slot;
    }
}

#define AS_TEXT(name) #name,
static const char *const BUILT_IN[] = {KEYWORDS(AS_TEXT) NAMES(AS_TEXT)};

static const char *spelling(int word, int *length) {
    if (word >= FIRST_FREE) return *length = ABOUT(word).length, source.text + ABOUT(word).at;
    return *length = strlen(BUILT_IN[word - FIRST_KEYWORD]), BUILT_IN[word - FIRST_KEYWORD];
}

static int word_at(int at, int length) {
    int *slot = slot_of(source.text + at, length, spelling);
    if (source.words.count > SLOTS / 2) give_up("it has over a million names");
    if (!*slot) *slot = APPEND(source.words, .at = at, .length = length);
    return *slot;
}

static bool in_name(unsigned char c) {
    return isalnum(c) || c == '_' || c == '$' || c == '\\' || c > 127;
}

static const char *after_quoted(const char *open) {
    const char *c = open + 1;
    for (; *c != *open; c += *c == '\\' && c[1] ? 2 : 1)
        if (!*c || *c == '\n') give_up("a quote isn't closed");
    return c + 1;
}

static const char *after_raw_string(const char *open) {
    size_t length = strcspn(open + 1, "(");
    for (const char *c = open + 1 + length; (c = strchr(c, ')')); ++c)
        if (!strncmp(c + 1, open + 1, length) && c[1 + length] == '"') return c + 2 + length;
    give_up("a raw string isn't closed");
}

static bool starts_raw_string(const char *name, const char *end) {
    int prefix = end - name - 1;
    return *end == '"' && end[-1] == 'R' &&
           (!prefix || (prefix == 1 && strchr("uUL", *name)) || starts_with(name, "u8R\""));
}

static Origin origin_of(const char *path, const char *end) {
    while (starts_with(path, "./")) path += 2;
    for (char **folder = source.folders; folder[0] && folder[1]; folder += 2) {
        if (!starts_with(path, folder[1])) continue;
        if (!strcmp(*folder, "--toolchain")) return TOOLCHAIN;
        /* PyTorch's CUDA headers launch kernels from host functions, as a user's code does. */
        if (starts_with(end - 5, ".cuh\"") || memmem(path, end - path, "/../../", 7)) return USER;
        return strcmp(*folder, "--python") ? PYTORCH : PYTHON;
    }
    return *path == '<' ? TOOLCHAIN : USER;
}

/* `step` is 1 on entering this file, and -1 on coming back to it. */
static Origin origin_as_included(const char *path, const char *end, int step) {
    static int depth, depth_of_python;
    static bool after_pytorch;
    Origin origin = origin_of(path, end);
    depth += step;
    if (depth < depth_of_python) depth_of_python = 0;
    if (origin == PYTHON && after_pytorch && !depth_of_python) depth_of_python = depth;
    after_pytorch |= origin == PYTORCH;
    bool of_libc = origin == TOOLCHAIN && memmem(path, end - path, "/sysroot/", 9);
    return of_libc && depth_of_python ? LIBC_FOR_PYTHON : origin;
}

/* Reads `# 12 "file" 3 4`, and returns the number of the next line. */
static int read_marker(const char *c) {
    char *name;
    int line = strtol(c + 2, &name, 10);
    if (!starts_with(name++, " \"")) give_up("a line marker names no file");
    const char *flags = after_quoted(name), *end = strchrnul(flags, '\n');
    bool enters = starts_with(flags, " 1"), leaves = starts_with(flags, " 2");
    APPEND(source.places, .name = name - source.text, .length = flags - name,
           .system = memchr(flags, '3', end - flags), .in_c = memchr(flags, '4', end - flags),
           .origin = origin_as_included(name + 1, flags, enters - leaves));
    return line;
}

static const char *after_token(const char *c, int *word) {
    const char *end = c + 1;
    *word = LITERAL;
    if (isdigit(*c)) {
        while (in_name(*end) || *end == '.' || (*end == '\'' && in_name(end[1]))) ++end;
        return end;
    }
    if (in_name(*c)) {
        while (in_name(*end)) ++end;
        if (starts_raw_string(c, end)) return after_raw_string(end);
        *word = word_at(c - source.text, end - c);
        return end;
    }
    if (*c == '"' || *c == '\'') return after_quoted(c);
    if (*c == '/' && (*end == '/' || *end == '*')) give_up("it has comments");
    if (*c == '<' && *end == '%') give_up("it has digraphs");
    if (*c == ':' && *end == ':') return *word = SCOPE, end + 1;
    if (*c == '-' && *end == '>') return *word = ARROW, end + 1;
    if (strchr("<>=!", *c) && *end == '=') return *word = COMPARISON, end + 1;
    *word = *c;
    return end;
}

static void pair_brackets(void) {
    LIST(int) open = {0};
    for (int n = 0; n < source.tokens.count; ++n) {
        int word = WORD(n);
        if (word == '(' || word == '[' || word == '{') APPEND(open, n);
        if (word != ')' && word != ']' && word != '}') continue;
        int opener = word == ')' ? '(' : word == ']' ? '[' : '{';
        if (!open.count || WORD(open.items[--open.count]) != opener)
            give_up("brackets don't match");
        TOKEN(n).partner = open.items[open.count];
        TOKEN(TOKEN(n).partner).partner = n;
    }
    if (open.count) give_up("brackets don't match");
}

void read_tokens(void) {
    while (source.words.count < FIRST_FREE) APPEND(source.words);
    for (int word = FIRST_KEYWORD; word < FIRST_FREE; ++word) {
        const char *name = BUILT_IN[word - FIRST_KEYWORD];
        *slot_of(name, strlen(name), spelling) = word;
    }
    if (!starts_with(source.text, "# ")) give_up("it has no line markers");
    for (int n = 0; n < MARGIN; ++n) APPEND(source.tokens, .word = ';');
    const char *c = source.text, *end;
    for (int line = 1, word; *c; c = end) {
        end = c + 1;
        if (*c == '#' && (c == source.text || c[-1] == '\n')) {
            end = strchrnul(c, '\n');
            if (c[1] == ' ' && isdigit(c[2])) line = read_marker(c) - 1;
            else
                APPEND(source.directives, c - source.text, end - c,
                       source.tokens.count - MARGIN + FIRST_TOKEN);
        } else if (!isspace((unsigned char)*c)) {
            end = after_token(c, &word);
            APPEND(source.tokens, .at = c - source.text, .length = end - c, .word = word,
                   .place = source.places.count - 1, .line = line);
        }
        for (const char *in = c; in < end; ++in) line += *in == '\n';
    }
    if (c != source.text + source.size) give_up("it has a zero byte");
    for (int n = 0; n < MARGIN; ++n) APPEND(source.tokens, .word = ';');
    source.tokens.items += MARGIN - FIRST_TOKEN;
    source.tokens.count -= 2 * MARGIN - FIRST_TOKEN;
    pair_brackets();
}
