/* Finds where a declaration ends, what kind it is and what it is called.

   This is no parser of C++. It knows the usual shapes, and calls any other doubtful. */
#include "shapes.h"

/* Whether one of the words from `first` to `last` stands here, outside any brackets. */
bool has_word(int begin, int end, int first, int last) {
    for (int n = begin; n < end; n = after(n))
        if (WORD(n) >= first && WORD(n) <= last) return true;
    return false;
}

bool has_attribute(int begin, int end, int first, int last) {
    for (int n = begin; n < end; ++n) {
        bool gnu = (WORD(n) == W___attribute__ || WORD(n) == W___attribute) && WORD(n + 2) == '(';
        int list = gnu ? n + 2 : WORD(n) == '[' && WORD(n + 1) == '[' ? n + 1 : 0;
        if (list && has_word(list + 1, TOKEN(list).partner, first, last)) return true;
    }
    return false;
}

/* The token after the `>` that closes this `<`, or 0 if one of them must be a comparison. */
int after_angles(int open, int limit) {
    for (int n = open, depth = 0; n < limit && WORD(n) != ';'; n = after(n)) {
        if (WORD(n) == '{' && WORD(n - 1) == ')') return 0;
        if (WORD(n) == '<' && (n == open || WORD(n - 1) >= FIRST_KEYWORD)) ++depth;
        if (WORD(n) == '>' && !--depth) return n + 1;
    }
    return 0;
}

/* The last name of `const a::b::C<...>`, which starts at `n`, or 0. `next` is set to what follows.
 */
int head_of_type(int n, int limit, int *next) {
    n += WORD(n) == W_const;
    n += WORD(n) == SCOPE;
    while (is_name(n) && WORD(n + 1) == SCOPE) n += 2;
    if (!is_name(n)) return 0;
    *next = WORD(n + 1) == '<' ? after_angles(n + 1, limit) : n + 1;
    return *next && WORD(*next) != SCOPE ? n : 0;
}

/* Whether `(` opens parameters, as in `A f(B);`, and no initializer, as in `A a(b);`. */
bool opens_parameters(int open) {
    int next = open + 2, first = WORD(open + 1);
    int type = head_of_type(open + 1, TOKEN(open).partner, &next);
    if (type && WORD(next) != ')' && is_name(next)) return true;
    bool is_type = (first >= W_const && first <= W_auto) || (type && ABOUT(WORD(type)).type);
    bool casts = WORD(next) == '{' || (WORD(next) == '(' && WORD(next + 1) != '*');
    return first == ')' || (is_type && !casts);
}

static void read_head(Head *head, int limit) {
    int n = head->begin;
    for (; n < limit; n = after(n)) {
        int word = WORD(n), next = WORD(n + 1);
        if (word == W_template && next == '<') {
            *(WORD(n + 2) == '>' ? &head->specialized : &head->generic) = true;
            int end = after_angles(n + 1, limit);
            if (!end) head->doubtful = true;
            else n = end - 1;
        } else if (word >= W___attribute__ && word <= W_requires && next == '(') {
            head->has_type |= word == W_decltype;
            ++n;
        } else if (word == '[' && next == '[') {
            continue;
        } else if (word == W_operator) {
            head->qualifier = WORD(n - 1) == SCOPE ? head->name : 0;
            head->name = head->arguments = 0;
            head->kind = FUNCTION;
            head->symbol = n + 1;
            for (n = next == '(' ? n + 3 : n + 1; n < limit && WORD(n) != '(' && WORD(n) != ';';)
                ++n;
            break;
        } else if (is_name(n)) {
            bool qualified = WORD(n - 1) == SCOPE || (WORD(n - 1) == '~' && WORD(n - 2) == SCOPE);
            head->has_type |= head->name && !qualified;
            head->qualifier = qualified ? head->name : 0;
            head->name = n;
            head->arguments = next == '<' ? n + 1 : 0;
            int end = next == '<' ? after_angles(n + 1, limit) : n + 1;
            if (!end) head->doubtful = true;
            else n = end - 1;
        } else if (word >= W_class && word <= W_enum) {
            if (!head->key) head->key = n;
        } else if (word == W_typedef) {
            head->is_typedef = true;
        } else if (word >= W_void && word <= W_auto) {
            head->has_type = true;
        } else if (word < LITERAL && word != '*' && word != '&' && word != '~') {
            break;
        }
    }
    head->stop = n;
}

/* Whether `{` belongs to `requires (...) {...}`. */
static bool is_requirement(int brace) {
    int before = WORD(brace - 1) == ')' ? TOKEN(brace - 1).partner - 1 : brace - 1;
    bool twice =
        WORD(before - 1) == W_requires || WORD(before - 1) == '&' || WORD(before - 1) == '|';
    return WORD(before) == W_requires && (before == brace - 1 || twice);
}

static void find_end_of_function(Head *head, int limit) {
    int n = head->stop, colon = 0;
    for (; n < limit && WORD(n) != ';'; n = after(n)) {
        if (WORD(n) == ':' && !colon) colon = n;
        if (WORD(n) == W_try) head->doubtful = true;
        if (WORD(n) != '{' || is_requirement(n)) continue;
        bool initializes = colon && (is_name(n - 1) || WORD(n - 1) == '>');
        int next = WORD(after(n));
        if (initializes || next == W_catch || next == '>' || next == ',' || next == ')') continue;
        head->brace = n;
        head->body = colon ? colon : n;
        head->end = after(n);
        return;
    }
    head->doubtful |= has_word(head->stop, n, ',', ',');
    head->end = n < limit ? n + 1 : limit;
}

static void find_semicolon(Head *head, int limit) {
    int n = head->stop;
    for (; n < limit && WORD(n) != ';'; n = after(n)) {
        int next = WORD(n + 1), third = WORD(n + 2);
        bool in_types = (head->key && !head->brace) || WORD(head->name - 1) == W_using;
        if (WORD(n) == '{' && !head->brace) head->brace = n;
        /* Another declarator follows, or another declaration, if this one was a function after all.
         */
        if (WORD(n) == '{' && WORD(after(n)) >= FIRST_KEYWORD && !head->key) head->doubtful = true;
        if (WORD(n) == ',' && !in_types)
            head->doubtful |= next == '*' || next == '&' || third == '=' || third == ';' ||
                              third == '{' || third == '(' || third == '[';
    }
    head->end = n < limit ? n + 1 : limit;
}

Head read_declaration(int begin, int limit) {
    Head head = {.begin = begin};
    read_head(&head, limit);
    int stop = WORD(head.stop), inner = WORD(head.stop + 1);
    bool is_using = has_word(begin, head.stop, W_using, W_using);
    bool pointer = stop == '(' && head.kind != FUNCTION && (inner == '*' || inner == '&');
    if (stop == '(' && !pointer && !head.is_typedef) {
        head.doubtful |= !head.name && head.kind != FUNCTION;
        head.kind = FUNCTION;
        find_end_of_function(&head, limit);
        return head;
    }
    if (pointer && !head.is_typedef) {
        head.kind = OTHER;
        find_end_of_function(&head, limit);
        return head;
    }
    find_semicolon(&head, limit);
    if (pointer && is_name(head.stop + 2) && WORD(head.stop + 3) == ')') head.name = head.stop + 2;
    else if (stop == '(') head.doubtful = true;
    if (head.key &&
        (stop == '{' || stop == ':' || (stop == ';' && !head.has_type && !head.is_typedef)))
        head.kind = WORD(head.key) == W_enum ? ENUM : CLASS;
    else if (head.is_typedef || is_using || has_word(begin, head.stop, W_namespace, W_namespace))
        head.kind = ALIAS;
    else if (head.name && (stop == '=' || stop == '{' || stop == ';' || stop == '['))
        head.kind = VARIABLE;
    return head;
}
