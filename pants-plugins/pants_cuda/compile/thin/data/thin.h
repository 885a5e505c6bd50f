/* Leaves out of preprocessed C++ what PyTorch's and Python's headers declare in vain.

   `tokens.c` reads the text, `shapes.c` and `units.c` find its declarations, `needs.c` decides
   which stay, and `thin.c` writes those. `docs/architecture.md` says why they mean what they did. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* A token's word is one of these, or a character below 128, or a name from `FIRST_NAME` on. */
#define KEYWORDS(X)                                                                               \
    /* Only a type starts with one of these. */                                                   \
    X(const) X(volatile) X(void) X(bool) X(char) X(short) X(int) X(long) X(float) X(double)       \
    X(signed) X(unsigned) X(wchar_t) X(typename) X(class) X(struct) X(union) X(enum) X(auto)      \
    /* The brackets after one of these hold no parameters. */                                     \
    X(__attribute__) X(__attribute) X(alignas) X(decltype) X(__typeof__) X(noexcept) X(explicit)  \
    X(requires)                                                                                   \
    X(namespace) X(inline) X(__inline) X(__inline__) X(static) X(extern) X(template) X(typedef)   \
    X(using) X(operator) X(constexpr) X(consteval) X(concept) X(friend) X(virtual) X(override)    \
    X(final) X(try) X(catch) X(static_assert) X(asm) X(__asm__) X(__extension__) X(public)        \
    X(protected) X(private)                                                                       \
    /* A name after one of these is no parameter. */                                              \
    X(new) X(not) X(and) X(or) X(xor) X(compl) X(bitand) X(bitor) X(not_eq) X(sizeof) X(throw)    \
    X(co_await) X(reinterpret_cast)
/* Ordinary names with a meaning here. The first five are CUDA's attributes. */
#define NAMES(X)                                                                                  \
    X(global) X(device) X(constant) X(shared) X(managed) X(used) X(__used__) X(constructor)       \
    X(destructor) X(pybind11) X(PyObject) X(_object) X(thrust) X(cub) X(std)                      \
    /* The compiler looks for these by itself. */                                                 \
    X(begin) X(end) X(get) X(type) X(value) X(tuple_size) X(tuple_element)
#define AS_WORD(name) W_##name,
enum { LITERAL = 128, SCOPE, ARROW, COMPARISON, KEYWORDS(AS_WORD) NAMES(AS_WORD) FIRST_FREE };
enum { FIRST_KEYWORD = W_const, FIRST_NAME = W_global };

enum { FIRST_TOKEN = 1 }; /* So that 0 can mean none. */

/* Whose file a token is in. Only text from `PYTORCH` on is thinned. */
typedef enum {
    USER,
    TOOLCHAIN,
    PYTORCH,
    PYTHON,
    LIBC_FOR_PYTHON, /* What Python.h adds of the C library after PyTorch's headers. It varies. */
} Origin;

typedef struct {
    int name, length; /* Of the quoted file name in the text. */
    bool system, in_c;
    Origin origin;
} Place;

typedef struct {
    int at, length, word;
    int partner; /* Of a bracket. */
    int place, line;
    bool is_local; /* It names a member, an enumerator or a parameter of a template. */
    bool dropped;
} Token;

typedef struct {
    int at, length;
    int before; /* The token that follows it. */
} Directive;

/* How far a use of a name reaches. `x.name` finds only a member. The toolchain's headers know none
   of PyTorch's namespaces. They find what it adds to theirs, and by a call, the functions that
   stand beside the classes of the arguments. */
typedef enum { NOWHERE, MEMBERS, ADDITIONS, CALLS, EVERYWHERE } Reach;

typedef struct {
    int at, length;
    /* What the text that stays does with it. */
    Reach reach;
    int last_use;
    bool searched;  /* It names a namespace by it, or stands in one of this name. */
    bool kept_type; /* It has a class or an enumeration of this name. */
    bool foreign;   /* It has it outside of PyTorch's headers, where it may name another class. */
    /* What the whole text declares by this name, in any scope. */
    bool type, alias, converts, on_device, by_python, by_pytorch, in_toolchain, may_launch;
} Word;

enum { MOST_CLASSES = 2 };

/* Tokens that stay or go together: a declaration, or a function's body. Inner ones follow it. */
typedef struct {
    int begin, end;
    int owner; /* The unit that holds it, or -1 in a namespace. */
    int scope;
    int first_name, end_name; /* In `declared`. It stays if one is used, or if it has none. */
    Reach reach;              /* What such a use must have. */
    /* It is of no use without each of these classes, unless one of them is `converted` to. */
    struct { int word; bool converted; } classes[MOST_CLASSES];
    int symbol; /* The first word of an operator's name. */
    Origin origin;
    bool is_type, is_namespace;
    bool repeats;         /* The toolchain has declared the same, as assert.h does each time. */
    bool always;          /* It does something by being there, or it wasn't understood. */
    bool host_only;       /* It is no template, and holds no device code and no launch. */
    const char *stand_in; /* What replaces a body, which always goes. */
    bool kept;
} Unit;

/* One `namespace a::b {` or `extern "C" {`. */
typedef struct {
    int begin, brace, outer;
    bool transparent; /* Its members are found without its name. */
} Scope;

#define LIST(Type) struct { Type *items; int count, room; }
#define APPEND(list, ...)                                                                         \
    ((list).items = with_room((list).items, (list).count, &(list).room, sizeof *(list).items),    \
     (list).items[(list).count] = (__typeof__(*(list).items)){__VA_ARGS__}, (list).count++)

typedef struct {
    const char *text;
    int size;
    bool for_device;
    char **folders; /* Pairs of an option that names an `Origin`, and the start of a path. */
    LIST(Token) tokens;
    LIST(Place) places;
    LIST(Directive) directives;
    LIST(Word) words;
    LIST(Unit) units;
    LIST(Scope) scopes;
    LIST(int) declared;
} Source;

extern Source source;
#define TOKEN(n) (source.tokens.items[n])
#define WORD(n) (TOKEN(n).word)
#define ABOUT(word) (source.words.items[word])
#define UNIT(n) (source.units.items[n])
#define ORIGIN(n) (source.places.items[TOKEN(n).place].origin)

void *with_room(void *items, int count, int *room, size_t size);
_Noreturn void give_up(const char *why);
bool starts_with(const char *text, const char *start);

void read_tokens(void);
void find_units(void);
void choose_units(void);
