/* Decides which units stay: those that lookup could find from any name in the text that stays. */
#include "shapes.h"

#define SCOPE_AT(n) (source.scopes.items[n])

static bool uses_python;

/* A namespace is searched only if the text names it, or has a declaration in it. */
static bool is_searched(int scope) {
    for (; scope >= 0; scope = SCOPE_AT(scope).outer) {
        if (SCOPE_AT(scope).transparent) continue;
        for (int n = SCOPE_AT(scope).begin; n < SCOPE_AT(scope).brace; ++n) {
            if (TOKEN(n).partner > n) n = TOKEN(n).partner;
            else if (WORD(n) >= FIRST_NAME && !ABOUT(WORD(n)).searched) return false;
        }
    }
    return true;
}

static bool lacks_a_class(const Unit *unit) {
    for (int n = 0; n < MOST_CLASSES; ++n) {
        const Word *class = &ABOUT(unit->classes[n].word);
        bool converted = unit->classes[n].converted && class->converts;
        if (class->by_pytorch && !class->alias && !class->foreign && !converted &&
            !class->kept_type)
            return true;
    }
    return false;
}

static bool may_be_found(const Unit *unit) {
    if (unit->stand_in || unit->repeats || (unit->owner >= 0 && !UNIT(unit->owner).kept))
        return false;
    if ((unit->origin == PYTHON && !uses_python) || lacks_a_class(unit)) return false;
    bool named = unit->first_name == unit->end_name || (unit->origin == PYTHON && unit->always);
    for (int n = unit->first_name; n < unit->end_name; ++n) {
        const Word *word = &ABOUT(source.declared.items[n]);
        named |= unit->is_namespace ? word->searched : word->reach >= unit->reach;
        named |= unit->origin == LIBC_FOR_PYTHON && word->last_use > unit->begin;
    }
    return named && is_searched(unit->scope);
}

/* PyTorch declares `PyObject` for itself, so that most of its headers do without Python's. */
static bool is_pythons(int word, Origin user) {
    if (word == W_PyObject || word == W__object) return user == USER;
    const char *name = source.text + ABOUT(word).at;
    return word == W_pybind11 ||
           (ABOUT(word).by_python && starts_with(name + (*name == '_'), "Py"));
}

static Reach reach_of_use(int n) {
    int before = WORD(n - 1);
    /* After `->` may stand a function's result, and after `...` anything. */
    bool selects = (before == ARROW && WORD(n + 1) == '(') || (before == '.' && WORD(n - 2) != '.');
    if (TOKEN(n).is_local || (selects && WORD(n + 1) != SCOPE)) return MEMBERS;
    if (before == SCOPE && (ORIGIN(n) == TOOLCHAIN || WORD(n - 2) == W_std)) return ADDITIONS;
    if (ORIGIN(n) != TOOLCHAIN) return EVERYWHERE;
    bool has_parameters = WORD(n + 2) == W_const || (is_name(n + 2) && is_name(n + 3));
    bool has_arguments = WORD(n + 1) == '(' && WORD(n + 2) != ')' && !has_parameters;
    return has_arguments || WORD(n + 1) == '<' ? CALLS : ADDITIONS;
}

static void use(int begin, int end) {
    bool directs = false; /* In `using namespace a::b;` or `namespace a = b::c;`. */
    for (int n = begin; n < end; ++n) {
        directs = WORD(n) == W_namespace || (directs && WORD(n) != ';');
        if (WORD(n) < FIRST_NAME) continue;
        Word *word = &ABOUT(WORD(n));
        Reach reach = reach_of_use(n);
        if (reach > word->reach) word->reach = reach;
        if (n > word->last_use) word->last_use = n;
        word->foreign |= ORIGIN(n) < PYTORCH;
        word->searched |= directs || (reach == EVERYWHERE && WORD(n + 1) == SCOPE);
        uses_python |= is_pythons(WORD(n), ORIGIN(n));
    }
}

static void keep(int index) {
    Unit *unit = &UNIT(index);
    unit->kept = true;
    int next = unit->begin;
    for (int inner = index + 1; inner < source.units.count && UNIT(inner).begin < unit->end;
         ++inner)
        if (UNIT(inner).owner == index) {
            use(next, UNIT(inner).begin);
            next = UNIT(inner).end;
        }
    use(next, unit->end);
    for (int n = unit->first_name; n < unit->end_name; ++n)
        ABOUT(source.declared.items[n]).kept_type |= unit->is_type;
    for (int scope = unit->scope; scope >= 0; scope = SCOPE_AT(scope).outer)
        use(SCOPE_AT(scope).begin, SCOPE_AT(scope).brace);
}

/* Whether it is a user's code for Python, such as `PYBIND11_MODULE`, that leads to no kernel. */
static bool only_binds(const Unit *unit) {
    bool binds = false;
    for (int n = unit->begin; n < unit->end; ++n) {
        int word = WORD(n);
        bool own = word == source.declared.items[unit->first_name];
        if (word == W_thrust || word == W_cub || (ABOUT(word).may_launch && !own)) return false;
        binds |= is_pythons(word, USER);
    }
    return binds;
}

static bool stays_anyway(const Unit *unit) {
    if (unit->owner >= 0) return unit->always;
    if (unit->origin == USER) return !(unit->host_only && only_binds(unit));
    if (unit->origin == PYTORCH) return unit->always && !unit->host_only;
    return unit->origin == TOOLCHAIN || (unit->origin == LIBC_FOR_PYTHON && unit->always);
}

void choose_units(void) {
    for (int word = W_begin; word <= W_tuple_element; ++word) ABOUT(word).reach = CALLS;
    for (int n = 0; n < source.units.count; ++n)
        if (stays_anyway(&UNIT(n))) keep(n);
    for (bool grew = true; grew;) {
        grew = false;
        /* Backwards, since a declaration mostly needs earlier ones. */
        for (int n = source.units.count - 1; n >= 0; --n)
            if (!UNIT(n).kept && may_be_found(&UNIT(n))) keep(n), grew = true;
    }
    for (int n = 0; n < source.units.count; ++n)
        if (!UNIT(n).kept && (UNIT(n).owner < 0 || UNIT(UNIT(n).owner).kept))
            for (int token = UNIT(n).begin; token < UNIT(n).end; ++token)
                TOKEN(token).dropped = true;
}
