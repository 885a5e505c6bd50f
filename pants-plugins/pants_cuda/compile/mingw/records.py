"""Makes the device lay out the user's structs as Windows does, or stops the build.

The host keeps Microsoft's rules for bit-fields, which CPython, ctypes and prebuilt DLLs share.
Under those, a run of bit-fields of one size has whole units to itself. NVIDIA's Linux front
ends let neighbours into the units, unless a zero-width field stands at each end of the run. The
host's layout is the same with or without such fields.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pants_cuda.compile.mingw.preprocessed import Token, position_of
from pants_cuda.errors import CudaError

_KEYS = {"struct", "class", "union"}
_ACCESS = {"public", "protected", "private"}
_NO_STORAGE = {"static", "typedef", "using", "friend", "template", "static_assert"}
_DECORATIONS = {"__attribute__", "alignas", "__declspec"}
_QUALIFIERS = {"const", "volatile", "mutable", "__extension__"}
_VA_LIST = {"va_list", "__builtin_va_list", "__gnuc_va_list"}
_OWN_LAYOUT = {"packed", "__packed__", "gcc_struct", "__gcc_struct__"}
_SIZES = {
    1: r"bool|((un)?signed )?char|u?int8_t|BYTE",
    2: r"((un)?signed )?short( int)?|u?int16_t|WORD",
    4: r"(un)?signed|((un)?signed )?(int|long|long int)|u?int32_t|DWORD",
    8: r"((un)?signed )?long long( int)?|u?int64_t|size_t|u?intptr_t",
}
_TYPE_WORDS = {"bool", "char", "short", "int", "long", "signed", "unsigned"}
_UNKNOWN_SIZES = (
    "For win_amd64, give adjacent bit-fields types of one size, or spell their types as uint8_t,"
    " uint16_t and so on. The device would lay these out wrongly."
)
_PACK = re.compile(r"\n#pragma pack ?\((.*)\)")


@dataclass
class _Scope:
    key: str | None  # Of a struct, class or union.
    head: list[Token]
    statement: list[Token] = field(default_factory=list)
    members: list[list[Token]] = field(default_factory=list)


@dataclass(frozen=True)
class _BitField:
    type: str
    tokens: list[Token]
    named: bool
    zero_width: bool

    @property
    def unit(self) -> int | str:
        """What two bit-fields have in common if they may share a unit of storage."""
        return self.size or self.type

    @property
    def size(self) -> int | None:
        name = re.sub(r"^(:: )?((cuda :: )?std :: )?", "", self.type)
        return next((size for size, names in _SIZES.items() if re.fullmatch(names, name)), None)


def with_windows_layout(text: str, tokens: list[Token]) -> str:
    """Inserts what gives the user's structs the layout of Windows.

    No line moves, so messages still point to the right places.
    """
    _refuse_size_of_va_list(text, tokens)
    insertions = [new for record in _records(tokens) for new in _insertions(text, record)]
    pieces, start = [], 0
    for offset, new in sorted(insertions, key=lambda insertion: insertion[0]):
        pieces += [text[start:offset], new]
        start = offset
    return "".join((*pieces, text[start:]))


def _bare_words(tokens: Iterable[Token]) -> list[str]:
    """The words less attributes and template parameters.

    Their brackets and keywords would mislead.
    """
    words: list[str] = []
    closer, opener, depth = "", "", 0
    for word, _ in tokens:
        if depth:
            depth += (word == opener) - (word == closer)
        elif word == "(" and words and words[-1] in _DECORATIONS:
            words.pop()
            opener, closer, depth = "(", ")", 1
        elif word == "[" and words[-1:] == ["["]:
            words.pop()
            opener, closer, depth = "[", "]", 2
        elif word == "<" and words[-1:] == ["template"]:
            opener, closer, depth = "<", ">", 1
        else:
            words.append(word)
    return words


def _key_of(head: list[Token]) -> str | None:
    words = _bare_words(head)
    key = next((word for word in words if word in _KEYS or word in ("enum", "(", "=")), None)
    if key not in _KEYS:
        return None
    # A function may return `struct name`, and a variable of that type may have an initialiser.
    after = next((w for w in words[words.index(key) :] if w in ("(", "=", ":", "<")), None)
    return None if after in ("(", "=") else key


def _records(tokens: list[Token]) -> Iterator[_Scope]:
    """Each struct, class and union, with its members' declarations.

    Its head goes on with what follows its body.
    """
    scopes = [_Scope(None, [])]
    for index, token in enumerate(tokens):
        scope, word = scopes[-1], token.text
        if word == "{":
            scopes.append(_Scope(_key_of(scope.statement), list(scope.statement)))
        elif word == "}" and len(scopes) > 1:
            scopes.pop()
            if scope.key:
                following = tokens[index + 1 : index + 16]
                ends = (at for at, later in enumerate(following) if later.text == ";")
                scope.head += following[: next(ends, None)]
                yield scope
            if scopes[-1].key and (scope.key or not _opens_a_body(_bare_words(scope.head))):
                scopes[-1].statement.append(token)
            else:
                scopes[-1].statement = []
        elif word == ";":
            scope.members.append([*scope.statement, token])
            scope.statement = []
        elif word == ":" and scope.statement and scope.statement[-1].text in _ACCESS:
            scope.statement = []
        elif not word.startswith("#"):
            scope.statement.append(token)


def _is_function(words: list[str]) -> bool:
    depth = 0
    for index, word in enumerate(words):
        depth += (word == "<") - (word == ">")
        if word == "operator":
            return True
        if not depth and word in ("(", "=", ":", "[") and words[index - 1] != "decltype":
            return word == "(" and words[index + 1 : index + 2] != ["*"]
    return False


def _opens_a_body(head: list[str]) -> bool:
    """Whether a brace after these words opens a function's body.

    It may instead belong to a default argument, or to a constructor's initialiser.
    """
    initialiser = ":" in head and head[-1] not in (")", "}", ".")
    return _is_function(head) and head.count("(") == head.count(")") and not initialiser


def _has_storage(words: list[str]) -> bool:
    only_a_type = words[-2:] == ["}", ";"] and {"enum", *_KEYS} & set(words[:1])
    anonymous = len(words) == 3 and words[0] in _KEYS and words[1] == "}"
    opaque_enum = words[0] == "enum" and "}" not in words and words[-2].isidentifier()
    return anonymous or not (
        len(words) == 1
        or only_a_type
        or (opaque_enum and ":" in words)
        or _NO_STORAGE & set(words)
        or _is_function(words)
    )


def _bit_field(member: list[Token]) -> _BitField | None:
    words = [word for word in _bare_words(member) if word not in _QUALIFIERS]
    if "}" in words and words[0] in ("enum", *_KEYS):
        inline = words.index("}")
        # An enum defined in place. Its underlying type, if stated, follows a colon.
        stated = words[words.index(":") + 1 : inline] if ":" in words[:inline] else ["int"]
        words = [*stated, *words[inline + 1 :]]
    end = next((at for at, word in enumerate(words) if word in (":", "=", "?", "}", ";")), 0)
    if words[end] != ":":
        return None
    before = words[: words.index(",")] if "," in words[:end] and "<" not in words else words[:end]
    named = len(before) > 1 and before[-1] not in (*_TYPE_WORDS, ">", ")") and before[-2] != "::"
    zero_width = words[end + 1 :] == ["0", ";"]
    return _BitField(" ".join(before[:-1] if named else before), member, named, zero_width)


def _insertions(text: str, record: _Scope) -> Iterator[tuple[int, str]]:
    members = [member for member in record.members if _has_storage(_bare_words(member))]
    for member in members:
        words = _bare_words(member)
        if _VA_LIST & set(words) and not {"*", "&"} & set(words):
            raise _va_list_error(text, member[0])
    fields = [_bit_field(member) for member in members]
    if record.key == "union":
        return
    named_units = {bits.unit for bits in fields if bits and bits.named}
    for previous, current in zip([None, *fields], [*fields, None]):
        if current:
            _refuse_unusual(text, record, previous, current, named_units)
        if previous and current and previous.unit == current.unit:
            continue
        if previous and current and not (previous.size and current.size):
            same = f"sizeof({previous.type}) == sizeof({current.type})"
            yield current.tokens[0].start, f'static_assert({same}, "{_UNKNOWN_SIZES}"); '
        else:
            if previous:
                yield previous.tokens[-1].end, f" {previous.type} : 0;"
            if current:
                yield current.tokens[0].start, f"{current.type} : 0; "


def _refuse_unusual(
    text: str,
    record: _Scope,
    previous: _BitField | None,
    current: _BitField,
    named_units: set[int | str],
) -> None:
    words = [token.text for token in (*record.head, *current.tokens)]
    own = _bare_words(current.tokens)
    if _OWN_LAYOUT & set(words) or _is_packed(text, current.tokens[0].start):
        fault = "a bit-field in a packed struct"
    elif current.zero_width and not (previous and previous.type == current.type):
        fault = "a zero-width bit-field that follows no bit-field of its type"
    elif not current.named and current.size != 1 and current.unit not in named_units:
        fault = "an unnamed bit-field with no named one of its size"
    elif "<" not in own and "}" not in own and own.count(",") >= own.count(":"):
        fault = "a declaration of both bit-fields and whole members"
    else:
        return
    raise CudaError(
        f"{position_of(text, current.tokens[0])}: error: for win_amd64, the host and the device lay"
        f" out {fault} differently. Use whole integers and masks, or keep the struct out of CUDA"
        " sources."
    )


def _is_packed(text: str, offset: int) -> bool:
    stack = [False]
    for pragma in _PACK.finditer(text, 0, offset):
        arguments = re.findall(r"\w+", pragma[1])
        if "push" in arguments:
            stack.append(stack[-1])
        elif "pop" in arguments:
            stack = stack[:-1] or [False]
        if not arguments or arguments[-1].isdigit():
            stack[-1] = bool(arguments) and int(arguments[-1]) in (1, 2, 4)
    return stack[-1]


def _refuse_size_of_va_list(text: str, tokens: list[Token]) -> None:
    for index, token in enumerate(tokens):
        if token.text in _VA_LIST:
            before = [t.text for t in tokens[max(index - 4, 0) : index]]
            before = [word for word in before if word not in ("std", "::")]
            if before[-2:] == ["sizeof", "("]:
                raise _va_list_error(text, token)


def _va_list_error(text: str, token: Token) -> CudaError:
    return CudaError(
        f"{position_of(text, token)}: error: for win_amd64, va_list has one size on the host and"
        " another on the device, so a CUDA source can't measure it or hold one in a struct. Hold a"
        " pointer to it, or move this to a .cpp file."
    )
