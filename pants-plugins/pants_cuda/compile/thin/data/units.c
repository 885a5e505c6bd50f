/* Divides the text into units, and says of each when it is needed. */
#include "shapes.h"

static int add_unit(int begin, int end, int owner, int scope, Reach reach) {
    int count = source.declared.count;
    Origin origin = ORIGIN(begin);
    for (int n = begin; n < end; ++n)
        if (ORIGIN(n) < origin) origin = ORIGIN(n);
    return APPEND(source.units, .begin = begin, .end = end, .owner = owner, .scope = scope,
                  .first_name = count, .end_name = count, .reach = reach, .origin = origin);
}

static void declare(int unit, int token) {
    if (token) UNIT(unit).end_name = APPEND(source.declared, WORD(token)) + 1;
}

static bool is_type(const Head *head) { return head->kind == CLASS || head->kind == ENUM; }

/* Whether it gives a type another name, unlike `using a::name;`. */
static bool renames(const Head *head) {
    return head->kind == ALIAS && (head->is_typedef || WORD(head->stop) == '=');
}

static bool constructs(const Head *head) {
    return head->kind == FUNCTION && head->name && !head->has_type && WORD(head->name - 1) != '~';
}

static bool is_host_only(const Head *head) {
    if (!source.for_device || head->doubtful ||
        has_word(head->begin, head->stop, W_template, W_template))
        return false;
    for (int n = head->begin; n < head->end; ++n)
        if (ABOUT(WORD(n)).on_device ||
            (WORD(n) == '<' && WORD(n + 1) == '<' && WORD(n + 2) == '<'))
            return false;
    return !has_attribute(head->begin, head->end, W_global, W_managed);
}

/* Empties a function on whose body neither device code nor a type or constant can depend. */
static void empty_body(const Head *head, int owner, bool in_class) {
    if (!head->body || !is_host_only(head) || (constructs(head) && !in_class)) return;
    for (int n = head->begin; n < head->body; ++n)
        if (WORD(n) == W_auto || WORD(n) == W_constexpr || WORD(n) == W_consteval) return;
    int body = add_unit(head->body, head->end, owner, -1, NOWHERE);
    /* A virtual function without a body would decide where its class's table is defined. */
    UNIT(body).stand_in = constructs(head) ? ";" : "{ __builtin_trap(); }";
}

/* The token that follows the first parameter, and whether that has a default. */
static int after_parameter(int open, bool *has_default) {
    int n = open + 1, close = TOKEN(open).partner;
    while (n && n < close && WORD(n) != ',' && WORD(n) != '=')
        n = WORD(n) == '<' ? after_angles(n, close) : after(n);
    *has_default = !n || WORD(n) == '=';
    return n ? n : close;
}

/* Whether a value of another type can become one of this class by this member, unasked. */
static bool converts(const Head *member, int class) {
    if (member->kind == ALIAS) return !renames(member); /* It may inherit constructors. */
    if (member->doubtful) return true;
    if (member->kind != FUNCTION || WORD(member->name) != class || WORD(member->name - 1) == '~')
        return false;
    int open = member->stop, close = TOKEN(open).partner, next;
    for (int n = member->begin; n < open; ++n)
        if (WORD(n) == W_explicit && WORD(n + 1) != '(') return false;
    int type = head_of_type(open + 1, close, &next);
    if (close == open + 1 || (type && WORD(type) == class && WORD(type + 1) != '<')) return false;
    bool has_default;
    int comma = after_parameter(open, &has_default);
    if (has_default || comma == close) return true;
    for (next = comma + 1; next && next < close && WORD(next) != ',';) {
        if (WORD(next) == '=' || WORD(next) == '.') return true;
        next = WORD(next) == '<' ? after_angles(next, close) : after(next);
    }
    return !next;
}

/* Whether only its name leads to it. The compiler itself calls or lays out all other members. */
static bool is_found_by_name(const Head *member) {
    if (!member->name || member->doubtful ||
        has_attribute(member->begin, member->end, W_global, W_global) ||
        has_attribute(member->begin, member->stop, W_used, W_destructor))
        return false;
    if (member->kind == FUNCTION)
        return member->has_type &&
               !has_word(member->begin, member->body ? member->body : member->end, W_virtual,
                         W_final);
    if (member->kind == CLASS) return !member->brace || after(member->brace) + 1 == member->end;
    return renames(member);
}

static bool runs_at_start(const Head *member) {
    return has_word(member->begin, member->stop, W_inline, W___inline__) &&
           !has_word(member->begin, member->stop, W_constexpr, W_constexpr);
}

static void always_keep(int unit) {
    for (; unit >= 0; unit = UNIT(unit).owner) UNIT(unit).always = true;
}

/* Marks what surely means no declaration of a namespace: enumerators, and the `T` of `<class T>`.
 */
static void mark_local_names(const Head *head) {
    if (head->kind == ENUM && head->brace && !head->doubtful)
        for (int n = head->brace + 1; n < TOKEN(head->brace).partner; n = after(n))
            TOKEN(n).is_local = n == head->brace + 1 ||
                                (WORD(n - 1) == ',' && !has_word(head->brace + 1, n, '<', '<'));
    int end = head->generic && !head->doubtful ? after_angles(head->begin + 1, head->stop) : 0;
    for (int n = head->begin + 2; n && n < end;
         n = WORD(n) == '<' ? after_angles(n, end) : after(n)) {
        int next = WORD(n + 1), before = WORD(n - 1) == '.' ? n - 4 : n - 1;
        bool starts = WORD(before - 1) == ',' || before == head->begin + 2;
        if (!is_name(n) || !starts || (WORD(before) != W_class && WORD(before) != W_typename))
            continue;
        if (next != ',' && next != '>' && next != '=') continue;
        for (int use = n; use < head->end; ++use)
            TOKEN(use).is_local |= WORD(use) == WORD(n) && WORD(use - 1) != SCOPE;
    }
}

static void add_members(const Head *class, int owner, bool in_template) {
    int limit = TOKEN(class->brace).partner;
    for (int n = class->brace + 1; n < limit;) {
        if (WORD(n) >= W_public && WORD(n) <= W_private) {
            n += 2;
            continue;
        }
        Head member = read_declaration(n, limit);
        n = member.end;
        if (class->name && converts(&member, WORD(class->name)))
            ABOUT(WORD(class->name)).converts = true;
        bool is_friend = has_word(member.begin, member.stop, W_friend, W_friend);
        if (member.name && renames(&member)) ABOUT(WORD(member.name)).alias = true;
        if (member.name && member.kind != OTHER && !member.doubtful && !is_friend)
            TOKEN(member.name).is_local = true;
        if (member.kind == VARIABLE && !in_template && runs_at_start(&member)) always_keep(owner);
        int unit = owner;
        if (is_found_by_name(&member)) {
            unit = add_unit(member.begin, member.end, owner, -1, MEMBERS);
            declare(unit, member.name);
            UNIT(unit).is_type = is_type(&member) && !is_friend;
            if (is_friend && is_type(&member)) UNIT(unit).classes[0].word = WORD(member.name);
        }
        mark_local_names(&member);
        if (member.doubtful) continue;
        if (member.kind == CLASS && member.brace)
            add_members(&member, unit, in_template || member.generic);
        if (member.kind == FUNCTION && !in_template) empty_body(&member, unit, true);
    }
}

/* An enumeration's values, and the `b` of `typedef struct {...} b;`. */
static void declare_more(const Head *head, int unit) {
    int close = TOKEN(head->brace).partner;
    if (head->kind == ENUM && WORD(head->key + 1) != W_class && WORD(head->key + 1) != W_struct)
        for (int n = head->brace; n < close; n = n == head->brace ? n + 1 : after(n))
            if ((n == head->brace || WORD(n) == ',') && is_name(n + 1)) declare(unit, n + 1);
    for (int n = close + 1; n < head->end; n = after(n))
        if (is_name(n)) {
            declare(unit, n);
            ABOUT(WORD(n)).type = ABOUT(WORD(n)).alias = true;
        }
}

static bool instantiates(const Head *head) {
    return WORD(head->begin) == W_template && WORD(head->begin + 1) != '<';
}

/* Whether this `>` ends `reinterpret_cast<...>`, and not the name of a function. */
static bool is_cast(int begin, int close) {
    while (close > begin && WORD(close) != '<') --close;
    return WORD(close - 1) == W_reinterpret_cast;
}

/* Whether a variable is private to this source, and no code runs to give it its value. */
static bool is_inert(const Head *head) {
    for (int n = head->begin; n < head->name; n = after(n))
        if (is_name(n) && !ABOUT(WORD(n)).by_python) return false;
    for (int n = head->stop; n < head->end; ++n)
        if ((is_name(n) && WORD(n + 1) == '(') || WORD(n) == W_new ||
            (WORD(n) == '>' && WORD(n + 1) == '(' && !is_cast(head->stop, n)))
            return false;
    return has_word(head->begin, head->stop, W_static, W_static);
}

/* Whether it is `extern A *a, *b;`. */
static bool lists_externs(const Head *head) {
    bool simple = WORD(head->begin) == W_extern && WORD(head->stop) == ',';
    for (int n = head->stop; n < head->end - 1; ++n)
        simple &= is_name(n) || WORD(n) == ',' || WORD(n) == '*';
    return simple;
}

/* Whether the object would lack something without it, though nothing names it. */
static bool does_something(const Head *head) {
    int begin = head->begin, stop = head->stop;
    bool is_extern = has_word(begin, stop, W_extern, W_extern);
    bool on_demand = head->generic || has_word(begin, stop, W_constexpr, W_concept);
    if (head->doubtful || instantiates(head) ||
        has_attribute(begin, head->end, W_used, W_destructor) ||
        has_attribute(begin, head->end, W_global, W_global))
        return true;
    if (is_type(head))
        return head->brace && !head->is_typedef &&
               (has_word(after(head->brace), head->end, FIRST_NAME, source.words.count) ||
                (!head->name && head->kind == CLASS));
    if (head->kind == FUNCTION && head->body)
        return !on_demand && !has_word(begin, stop, W_inline, W_static);
    if (head->kind == FUNCTION)
        return head->name && !on_demand && !is_extern && !opens_parameters(stop);
    if (head->kind == VARIABLE)
        return has_attribute(begin, stop, W_device, W_managed) ||
               !(on_demand || is_inert(head) || (is_extern && WORD(stop) != '=' && !head->brace));
    return head->kind == OTHER;
}

static void note_names(const Head *head, const Unit *unit) {
    bool is_kernel =
        head->kind == FUNCTION && has_attribute(head->begin, head->stop, W_global, W_global);
    bool is_variable =
        head->kind == VARIABLE && has_attribute(head->begin, head->stop, W_device, W_managed);
    bool plain = head->kind == FUNCTION &&
                 !has_word(head->begin, head->stop, W_template, W_template) &&
                 !has_word(head->begin, head->stop, W_auto, W_auto);
    /* The host compiler tells of a kernel that has no device code, but not of such a variable. */
    if (is_variable && head->generic && unit->origin == USER && source.for_device)
        give_up("it has a template of a device variable");
    /* Another source may count on members that this one never names. */
    if (instantiates(head) && head->key && ABOUT(WORD(head->name)).by_pytorch)
        give_up("it instantiates a whole class of PyTorch's");
    for (int n = unit->first_name; n < unit->end_name; ++n) {
        Word *word = &ABOUT(source.declared.items[n]);
        word->by_python |= unit->origin == PYTHON;
        word->by_pytorch |= unit->origin == PYTORCH && is_type(head);
        word->on_device |= is_kernel || (is_variable && unit->origin != TOOLCHAIN);
        word->may_launch |=
            unit->origin == USER && !plain && !(head->kind == VARIABLE && is_host_only(head));
    }
    /* Whatever its shape, a declaration of variables on the device holds their names. */
    if (unit->origin == USER && !head->body &&
        has_attribute(head->begin, head->end, W_device, W_managed))
        for (int n = head->begin; n < head->end; ++n)
            if (WORD(n) >= FIRST_FREE && head->kind != CLASS) ABOUT(WORD(n)).may_launch = true;
    if (!head->name) return;
    ABOUT(WORD(head->name)).type |= is_type(head) || renames(head);
    ABOUT(WORD(head->name)).alias |= renames(head);
}

/* Whether this name may be a parameter of the template, of any kind. */
static bool is_parameter(const Head *head, int token) {
    for (int n = head->begin; WORD(n) == W_template;)
        for (int end = after_angles(n + 1, head->stop + 1); n < end || !end; ++n)
            if (!end || WORD(n) == WORD(token)) return true;
    return false;
}

/* A specialization for `<A, ...>` or `<A<T>, ...>` is of no use without the class `A`. */
static void require_argument(const Head *head, Unit *unit) {
    int next, type = head_of_type(head->arguments + 1, head->stop + 1, &next);
    if (type && (WORD(next) == '>' || WORD(next) == ',') && !is_parameter(head, type))
        unit->classes[1].word = WORD(type);
}

/* Nor is an operator without the classes of its operands, unless other values convert to them. */
static void require_operands(const Head *head, Unit *unit) {
    int close = TOKEN(head->stop).partner, before = head->stop;
    for (int operand = 0; operand < MOST_CLASSES && before < close; ++operand) {
        int next, type = head_of_type(before + 1, close, &next);
        if (type && !is_parameter(head, type)) {
            bool deduced = false;
            for (int n = type + 2; n < next; ++n)
                deduced |= TOKEN(n).is_local && (WORD(n - 1) == ',' || n == type + 2) &&
                           (WORD(n + 1) == ',' || n + 2 == next);
            bool lvalue = WORD(before + 1) != W_const && WORD(next) == '&' && WORD(next + 1) != '&';
            unit->classes[operand].word = WORD(type);
            unit->classes[operand].converted = !deduced && !lvalue;
            if (WORD(next) == '*') unit->classes[operand].word = 0;
        }
        bool has_default;
        before = operand ? close : after_parameter(head->stop, &has_default);
    }
}

static bool is_in_toolchains_namespace(int scope, bool if_global) {
    int outermost = -1;
    for (; scope >= 0; scope = source.scopes.items[scope].outer)
        if (!source.scopes.items[scope].transparent) outermost = scope;
    if (outermost < 0) return if_global;
    int name = WORD(source.scopes.items[outermost].begin + 1);
    return name < FIRST_NAME || ABOUT(name).in_toolchain;
}

static Reach reach_of(const Head *head, int scope) {
    if (head->qualifier && head->kind != ALIAS) return MEMBERS;
    bool callable = head->kind == FUNCTION || (head->kind == ALIAS && !renames(head));
    if (head->arguments || is_in_toolchains_namespace(scope, callable)) return ADDITIONS;
    return callable ? CALLS : EVERYWHERE;
}

static bool repeats(const Head *head, int index) {
    int length = head->end - head->begin;
    for (const Unit *other = &UNIT(0); other < &UNIT(index); ++other) {
        if (other->origin != TOOLCHAIN || other->end - other->begin != length) continue;
        int same = 0;
        while (same < length && WORD(other->begin + same) == WORD(head->begin + same)) ++same;
        if (same == length && TOKEN(other->begin).line == TOKEN(head->begin).line) return true;
    }
    return false;
}

static void add_declaration(const Head *head, int scope) {
    int begin = head->begin, index = add_unit(begin, head->end, -1, scope, reach_of(head, scope));
    bool asserts = WORD(begin) == W_static_assert;
    if (!asserts && !(WORD(begin) == W_using && WORD(begin + 1) == W_namespace))
        declare(index, head->name);
    if (head->is_typedef && head->key && is_name(head->key + 1)) declare(index, head->key + 1);
    if (is_type(head) && head->brace) declare_more(head, index);
    for (int n = lists_externs(head) ? head->stop : head->end; n < head->end; ++n)
        if (is_name(n)) declare(index, n);

    Unit *unit = &UNIT(index);
    note_names(head, unit);
    unit->is_type = is_type(head);
    unit->is_namespace = WORD(begin) == W_namespace;
    unit->always = !asserts && WORD(begin) != ';' && !lists_externs(head) && does_something(head);
    unit->host_only =
        (head->kind == VARIABLE || head->kind == FUNCTION) && head->name && is_host_only(head);
    unit->symbol = head->symbol ? WORD(head->symbol) : 0;
    /* `using a::operator+;` is an error if there is none. */
    for (int n = 0; head->symbol && WORD(begin) == W_using && n < index; ++n)
        if (UNIT(n).symbol == unit->symbol) UNIT(n).classes[0].word = UNIT(n).classes[1].word = 0;
    if (unit->origin == LIBC_FOR_PYTHON) {
        unit->reach = CALLS;
        unit->repeats = head->kind == FUNCTION && !head->body && repeats(head, index);
    }
    if (unit->origin < PYTORCH || head->doubtful) return;
    mark_local_names(head);
    if (head->kind != ALIAS && head->qualifier) unit->classes[0].word = WORD(head->qualifier);
    if (head->kind != ALIAS && head->arguments) require_argument(head, unit);
    if (head->kind == FUNCTION && !head->name && !head->qualifier && WORD(head->stop) == '(')
        require_operands(head, unit);
    if (unit->reach == MEMBERS && head->name && ABOUT(WORD(head->qualifier)).type &&
        !constructs(head))
        TOKEN(head->name).is_local = true;
    if (head->kind == CLASS && head->brace) add_members(head, index, head->generic);
    if (head->kind == FUNCTION) empty_body(head, index, false);
}

static void add_scope(int begin, int limit, int scope) {
    for (int n = begin; n < limit;) {
        int word = n + (WORD(n) == W_inline), brace = word + 2;
        bool is_namespace = WORD(word) == W_namespace;
        if (is_namespace)
            for (brace = word; brace < limit && WORD(brace) != '{' && WORD(brace) != '=';)
                brace = after(brace);
        if (WORD(brace) == '{' &&
            (is_namespace || (WORD(n) == W_extern && WORD(n + 1) == LITERAL))) {
            bool transparent = has_word(n, brace, W_inline, W_extern);
            /* An inline namespace may be opened again without that word. */
            if (is_namespace && transparent)
                ABOUT(WORD(brace - 1)).searched = ABOUT(WORD(word + 1)).searched = true;
            if (is_namespace && scope < 0 && ORIGIN(n) == TOOLCHAIN)
                ABOUT(WORD(word + 1)).in_toolchain = true;
            /* Python's `extern "C"` may hold the C library's text, on other lines in each release.
             */
            for (int part = n; part <= brace && ORIGIN(n) == PYTHON; ++part)
                TOKEN(part).line = TOKEN(TOKEN(brace).partner).line = 1;
            add_scope(brace + 1, TOKEN(brace).partner,
                      APPEND(source.scopes, n, brace, scope, transparent));
            n = after(brace);
            continue;
        }
        Head head = read_declaration(n, limit);
        /* A stray `;` goes with what it follows. */
        for (n = head.end; n < limit && WORD(n) == ';';) ++n;
        int index = source.units.count;
        add_declaration(&head, scope);
        UNIT(index).end = n;
    }
}

void find_units(void) { add_scope(FIRST_TOKEN, source.tokens.count, -1); }
