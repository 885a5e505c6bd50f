/* The shape of one declaration. */
#pragma once
#include "thin.h"

typedef enum { OTHER, CLASS, ENUM, ALIAS, FUNCTION, VARIABLE } Kind;

/* What stands before a declaration's parameters, initializer or braces. */
typedef struct {
    Kind kind;
    int begin, stop, end;
    int name; /* A token, or 0 for an operator and for what has no name. */
    int qualifier; /* The token `A` of `A::name`, or 0. */
    int arguments; /* The token `<` of `name<...>`, or 0. */
    int key; /* The token `class`, `struct`, `union` or `enum`, or 0. */
    int symbol; /* The token after `operator`, or 0. */
    int body, brace; /* A constructor's body starts before its brace. */
    bool generic, specialized, is_typedef, has_type, doubtful;
} Head;

static inline bool is_name(int token) { return WORD(token) >= FIRST_NAME; }
/* The next token, past anything in brackets. */
static inline int after(int token) {
    return (TOKEN(token).partner > token ? TOKEN(token).partner : token) + 1;
}

bool has_word(int begin, int end, int first, int last);
bool has_attribute(int begin, int end, int first, int last);
int after_angles(int open, int limit);
int head_of_type(int n, int limit, int *next);
bool opens_parameters(int open);
Head read_declaration(int begin, int limit);
