"""Pairs of a library's declarations and a use of them, where thinning too much would go unnoticed.

Most uses compile without some of the declarations, and then do something else. `@` stands for a
number, which keeps the pairs' names apart. The library and the toolchain here are stand-ins.
"""

TOOLCHAIN = """
namespace std {
template <class T> int swap(T &, T &) { return 0; }
template <class T> int exchange_both(T &a, T &b) { return swap(a, b); }
template <class T> struct hash { enum { value = 0 }; };
template <class T> struct tuple_size;
template <unsigned long N, class T> struct tuple_element;
template <class T> struct set {};
template <class T> T &&declval();
template <class T> auto has_flag(int) -> decltype(declval<T>().flag(), char());
template <class T> long has_flag(...);
template <class T> auto has_plus(int) -> decltype(declval<T>() + declval<T>(), char());
template <class T> long has_plus(...);
}
int note(int);
"""

TRAPS = {
    "overloads": (
        """namespace a@ { inline int f@(long) { return 1; } }
        namespace a@ { template <class T> int f@(T *) { return 2; } int f@(const char &); }
        namespace b@ { inline int f@(double) { return 3; } } namespace a@ { using b@::f@; }""",
        "return a@::f@(1.5) + a@::f@('x') + a@::f@((int *)0);",
    ),
    "found by an argument": (
        "namespace a@ { struct A@ {}; inline int swap(A@ &, A@ &) { return 1; } }",
        "a@::A@ x; return std::exchange_both(x, x);",
    ),
    "specialized": (
        """namespace a@ { struct A@; template <class T> struct B@; using C@ = B@<int>; }
        template <> struct std::hash<a@::A@> { enum { value = 1 }; };
        namespace std { template <> struct hash<a@::C@> { enum { value = 2 }; }; }""",
        "return std::hash<a@::A@>::value + std::hash<a@::B@<int>>::value;",
    ),
    "specialized for a parameter with a class's name": (
        """namespace b@ { struct Box@ {}; struct Item@ {}; }
        namespace a@ { template <class T> struct A@ { enum { value = 0 }; };
        template <template <class> class Box@> struct A@<Box@<int>> { enum { value = 1 }; };
        template <class Item@> struct A@<Item@ *> { enum { value = 2 }; }; }""",
        "return a@::A@<std::set<int>>::value + a@::A@<int *>::value;",
    ),
    "an operand is converted": (
        """namespace a@ { struct A@ {}; struct B@ { B@(A@, int = 0) {} };
        inline int operator+(const B@ &, const B@ &) { return 1; } }""",
        "return sizeof std::has_plus<a@::A@>(0);",
    ),
    "an operand is converted by an inherited constructor": (
        """namespace a@ { struct A@ {}; struct B@ { template <class... T> B@(T...) {} };
        struct C@ : B@ { using B@::B@; }; inline int operator+(C@, C@) { return 1; } }""",
        "return sizeof std::has_plus<a@::A@>(0);",
    ),
    "an operand is the toolchain's": (
        """namespace b@ { class set {}; } namespace a@ { struct A@ {};
        template <class T> int operator+(std::set<T> &&, std::set<T> &&) { return 1; } }""",
        "return sizeof std::has_plus<std::set<a@::A@>>(0);",
    ),
    "an operand is a base": (
        """namespace b@ { struct B@ { explicit B@() {} }; int operator+(const B@ &, const B@ &); }
        namespace a@ { struct A@ : b@::B@ {}; }""",
        "return sizeof std::has_plus<a@::A@>(0);",
    ),
    "an operator is only named": (
        """namespace b@ { enum class B@ {}; int operator-(B@, B@); }
        namespace a@ { using b@::operator-; const int x@ = 1; }""",
        "return a@::x@;",
    ),
    "a member is detected": (
        "struct A@ { public: private: int x; public: int flag() const { return x; } };",
        "return sizeof std::has_flag<A@>(0);",
    ),
    "a member hides another": (
        """struct B@ { int m@() { return 1; } typedef char t@; };
        struct A@ : B@ { int m@() { return 2; } using t@ = long; };""",
        "A@ a, *p = &a; return p->m@() + sizeof(A@::t@);",
    ),
    "virtual functions that nothing names": (
        """struct B@ { virtual int v@() { return 1; } virtual int w@(); virtual ~B@(); };
        struct A@ : B@ { int v@() { return 2; } int w@() final; A@(); };
        inline int B@::w@() { return 3; } inline int A@::w@() { return 4; }
        inline B@::~B@() {} inline A@::A@() : B@{} { note(1); }""",
        "A@ a; return sizeof a;",
    ),
    "names that the compiler supplies": (
        """namespace a@ { struct A@ { int x[2]; template <int N> int get() { return x[1 - N]; } };
        inline int *begin(A@ &a) { return a.x; } inline int *end(A@ &a) { return a.x + 2; } }
        namespace std { template <> struct tuple_size<a@::A@> { static const int value = 2; };
        template <unsigned long N> struct tuple_element<N, a@::A@> { using type = int; }; }""",
        "a@::A@ a{}; auto [x, y] = a; for (int n : a) x += n; return x + y;",
    ),
    "namespaces that aren't named": (
        """namespace a@ { inline int f@(long) { return 1; } inline namespace v@ {} }
        namespace a@ { namespace v@ { inline int f@(char) { return 2; } } }
        namespace b@::c@ { inline int f@(short) { return 3; } }
        namespace a@ { namespace { inline int f@(bool) { return 4; } } using namespace b@::c@; }
        namespace d@ = a@;""",
        "using namespace d@; return f@('x') + f@(short()) + f@(true);",
    ),
    "things that run at the start": (
        """static int x@ = note(1), y@ = note(2); const int z@(note(3)); inline int w@{note(4)};
        struct A@ { struct B@ { static inline int x = note(5); }; }; struct C@ { C@(int); } c@(6);
        template <class T> int t@() { return note(0); } static int u@[] = {t@<int>()};
        static C@ e@ = 10; static C@ d@(x@);
        __attribute__((constructor)) static void f@() { note(7); }
        int g@() { return 8; } template <class T> int h@() { return 9; } template int h@<int>();""",
        "return 0;",
    ),
    "literals, guides and allocation": (
        """namespace a@ { constexpr int operator""_x@(unsigned long long n) { return n; }
        template <class T> struct A@ { A@(T) {} T x; static void *operator new(unsigned long); };
        A@(char) -> A@<long>; }""",
        "using namespace a@; return 1'000_x@ + sizeof A@('x') + !new A@<int>(1);",
    ),
    "as C writes it": (
        """extern "C" { enum { FIRST@, SECOND@ = 1 < 2, THIRD@ };
        typedef struct tag@ { int x; } t@, *p@;
        typedef int (*f@)(p@); struct s@ { t@ (*call)(void); unsigned bits : 3; }; }
        #pragma pack(push, 1)
        struct unused@ { char c; };
        struct packed@ { char c; long n; };
        #pragma pack(pop)""",
        "return THIRD@ + sizeof(struct tag@) + sizeof(f@) + sizeof(s@) + sizeof(packed@);",
    ),
    "odd shapes before an overload": (
        """inline int f@(long) { return 1; }
        template <int N, bool = N < 3> int g@() { return N; }
        inline int f@(char) { return 2; }
        inline int h@(int n = [] { return 1; }()) try { return n; } catch (...) { return 0; }
        inline int f@(short) { return 3; }
        template <class T> requires requires(T t) { t.x; }
        auto i@(T) -> decltype(T{}) { return {}; }
        inline int f@(bool) { return sizeof R"x(}
        # 1 ")x"; };
        inline int (*j@(int))(char) { return f@; }
        inline int f@(float) { return '}'; }""",
        "return f@('x') + f@(short()) + f@(true) + f@(1.f);",
    ),
    "defined after its use": (
        """namespace a@ { struct B@; inline B@ *f@(); struct A@ { friend struct B@; int m@(); };
        struct B@ : A@ { operator int() const; }; inline B@ *f@() { return 0; }
        inline int A@::m@() { return 1; } inline B@::operator int() const { return 2; } }""",
        "return a@::f@()->m@() + *a@::f@() + __builtin_LINE();",
    ),
}
# None of the traps leads here.
UNUSED = """
namespace far@ { struct Idle@ { explicit Idle@(int); int idle@() { return 1; } }; }
template <> struct std::hash<far@::Idle@> {};
int operator+(const far@::Idle@ &, int);
struct Used@ { int idle@(); typedef int idler@; }; inline int Used@::idle@() { return note(1); }
static_assert(sizeof(Used@) == 1);
"""
