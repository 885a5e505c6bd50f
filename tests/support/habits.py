"""Ordinary things that CMake projects do, each with a question that shows whether it was done.

Together they make one project, `pk`, in which each has a folder. A question can use `lib(name)`,
which opens a library of the package, and `here`, the package's folder.
"""

from typing import NamedTuple

from support.projects import module_source


class Habit(NamedTuple):
    cmake: str
    files: dict
    question: str
    answer: object


def returning(value, name="f", before=""):
    return f"{before}\nint {name}(void) {{ return {value}; }}\n"


def library(name, more=""):
    return f"add_library({name} SHARED a.c)\ninstall(TARGETS {name} DESTINATION pk)\n{more}"


HABITS = {
    "an_archive_after_a_shared_library_adds_no_second_copy": Habit(
        """
        add_library(counter STATIC counter.c)
        add_library(hub SHARED hub.c)
        target_link_libraries(hub PUBLIC counter)
        add_library(spoke SHARED spoke.c)
        target_link_libraries(spoke PRIVATE hub)
        install(TARGETS hub spoke DESTINATION pk)
        """,
        {
            "counter.c": returning("++count", "next", "static int count;"),
            "hub.c": returning("next()", "from_hub", "int next(void);"),
            "spoke.c": returning("next()", "from_spoke", "int next(void);"),
        },
        "[lib('libhub.so').from_hub(), lib('libspoke.so').from_spoke()]",
        [1, 2],
    ),
    "an_archive_is_made_with_link_time_optimisation_on": Habit(
        """
        set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
        add_library(optimised STATIC inner.c)
        add_library(whole_program SHARED a.c)
        target_link_libraries(whole_program PRIVATE optimised)
        install(TARGETS whole_program DESTINATION pk)
        """,
        {"inner.c": returning(9, "inner"), "a.c": returning("inner()", before="int inner(void);")},
        "lib('libwhole_program.so').f()",
        9,
    ),
    "exclude_libs_hides_vendored_code": Habit(
        """
        add_library(rival SHARED rival.c)
        add_library(vendored STATIC vendored.c)
        foreach(name all named whole)
          add_library(hides_${name} SHARED user.c)
          install(TARGETS rival hides_${name} DESTINATION pk)
        endforeach()
        target_link_libraries(hides_all PRIVATE vendored -Wl,--exclude-libs,ALL)
        target_link_libraries(hides_named PRIVATE vendored -Wl,--exclude-libs,libvendored.a)
        target_link_libraries(hides_whole PRIVATE
          $<LINK_LIBRARY:WHOLE_ARCHIVE,vendored> -Wl,--exclude-libs,ALL)
        """,
        {
            "rival.c": returning(1, "release"),
            "vendored.c": returning(2, "release"),
            "user.c": returning("release()", before="int release(void);"),
        },
        "lib('librival.so', RTLD_GLOBAL)"
        " and [lib(f'libhides_{n}.so').f() for n in ('all', 'named', 'whole')]",
        [2, 2, 2],
    ),
    "a_macro_is_defined_after_it_is_undefined": Habit(
        library("again", "target_compile_options(again PRIVATE -ULEVEL -DLEVEL=2)"),
        {"a.c": returning("LEVEL")},
        "lib('libagain.so').f()",
        2,
    ),
    "a_define_from_an_unset_variable_keeps_the_projects_default": Habit(
        library(
            "unset",
            'option(WITH_GPU "" ON)\n'
            "target_compile_definitions(unset PRIVATE GPU=$<BOOL:${WITH_GPU}>)",
        ),
        {"a.c": returning("GPU")},
        "lib('libunset.so').f()",
        1,
    ),
    "env_sets_a_variable": Habit(
        library("switch", "target_compile_definitions(switch PRIVATE V=$ENV{SWITCH})"),
        {"a.c": returning("V")},
        "lib('libswitch.so').f()",
        5,
    ),
    "the_wheels_own_pyproject_has_the_settings": Habit(
        library("flavour", "set_target_properties(flavour PROPERTIES OUTPUT_NAME ${FLAVOUR})"),
        {"a.c": returning(1)},
        "lib('libsecond.so').f()",
        1,
    ),
    "a_header_that_configure_renames_is_gone": Habit(
        library(
            "renames",
            """
            file(RENAME ${CMAKE_CURRENT_SOURCE_DIR}/conf.h ${CMAKE_CURRENT_SOURCE_DIR}/conf.old)
            configure_file(conf.in conf.h)
            target_include_directories(renames PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
            """,
        ),
        {
            "conf.h": "#define V 1\n",
            "conf.in": "#define V 2\n",
            "a.c": returning("V", before='#include "conf.h"'),
        },
        "lib('librenames.so').f()",
        2,
    ),
    "the_file_macro_starts_with_the_source_folder": Habit(
        library(
            "short",
            'string(LENGTH "${CMAKE_CURRENT_SOURCE_DIR}/" skip)\n'
            "target_compile_definitions(short PRIVATE SKIP=${skip})",
        ),
        {"a.c": returning('__builtin_strcmp(__FILE__ + SKIP, "a.c")')},
        "lib('libshort.so').f()",
        0,
    ),
    "a_macro_names_a_header_by_its_whole_path": Habit(
        library(
            "names", 'target_compile_definitions(names PRIVATE H="${CMAKE_CURRENT_SOURCE_DIR}/v.h")'
        ),
        {"v.h": "#define V 2\n", "a.c": returning("V", before="#include H")},
        "lib('libnames.so').f()",
        2,
    ),
    "a_post_build_step_changes_the_library": Habit(
        library(
            "patched",
            """
            add_custom_command(TARGET patched POST_BUILD COMMAND ${CMAKE_OBJCOPY}
              --update-section .letter=${CMAKE_CURRENT_SOURCE_DIR}/letter $<TARGET_FILE:patched>)
            """,
        ),
        {
            "letter": b"B",
            "a.c": returning(
                "c", before="volatile char c __attribute__((section(\".letter\"))) = 'A';"
            ),
        },
        "chr(lib('libpatched.so').f())",
        "B",
    ),
    "a_library_ships_from_a_staged_folder": Habit(
        """
        add_library(staged MODULE a.c)
        set_target_properties(staged PROPERTIES LIBRARY_OUTPUT_DIRECTORY made)
        add_custom_target(stage ALL COMMAND ${CMAKE_COMMAND} -E copy_directory made stage)
        add_dependencies(stage staged)
        install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stage/ DESTINATION pk/plugins)
        """,
        {"a.c": returning(42)},
        "lib('plugins/libstaged.so').f()",
        42,
    ),
    "install_code_changes_what_is_installed": Habit(
        """
        install(FILES secret.txt mode.txt DESTINATION pk)
        install(CODE [[
          file(REMOVE ${CMAKE_INSTALL_PREFIX}/pk/secret.txt)
          file(APPEND ${CMAKE_INSTALL_PREFIX}/pk/mode.txt "b")]])
        """,
        {"secret.txt": "", "mode.txt": "a"},
        "[(here / 'secret.txt').exists(), (here / 'mode.txt').read_text()]",
        [False, "ab"],
    ),
    "install_code_reads_a_library_that_is_not_installed": Habit(
        """
        add_library(packed SHARED a.c)
        install(CODE [[
          file(READ $<TARGET_FILE:packed> digits HEX)
          file(WRITE ${CMAKE_INSTALL_PREFIX}/pk/packed.hex ${digits})]])
        """,
        {"a.c": returning(1, "a_real_symbol")},
        "b'a_real_symbol' in bytes.fromhex((here / 'packed.hex').read_text())",
        True,
    ),
    "a_module_finds_a_library_among_the_data": Habit(
        """
        add_library(afar SHARED a.c)
        install(TARGETS afar DESTINATION ${SKBUILD_DATA_DIR}/lib)
        Python_add_library(near MODULE WITH_SOABI near.c)
        target_link_libraries(near PRIVATE afar)
        set_target_properties(near PROPERTIES INSTALL_RPATH $ORIGIN/../../..)
        install(TARGETS near DESTINATION pk)
        """,
        {"a.c": returning(42), "near.c": module_source("near", "f()", "int f(void);")},
        "__import__('pk.near').near.value",
        42,
    ),
    "each_name_of_a_library_opens_the_one_copy": Habit(
        """
        add_library(versioned SHARED count.c)
        set_target_properties(versioned PROPERTIES VERSION 3.1.0 SOVERSION 3)
        add_library(opens SHARED opens.c)
        target_compile_definitions(opens PRIVATE NAME="$<TARGET_SONAME_FILE_NAME:versioned>")
        target_link_libraries(opens PRIVATE ${CMAKE_DL_LIBS})
        set_target_properties(opens PROPERTIES INSTALL_RPATH $ORIGIN)
        install(TARGETS opens versioned DESTINATION pk)
        """,
        {
            "count.c": returning("++count", before="static int count;"),
            "opens.c": returning("!!dlopen(NAME, RTLD_NOW)", before="#include <dlfcn.h>"),
        },
        "[lib('libopens.so').f(), *(lib(f'libversioned.so{v}').f() for v in ('', '.3', '.3.1.0'))]",
        [1, 1, 2, 3],
    ),
    "scripts_start_with_the_installing_python": Habit(
        """
        configure_file(configured.in configured @ONLY)
        install(PROGRAMS by_env ${CMAKE_CURRENT_BINARY_DIR}/configured
          DESTINATION ${SKBUILD_SCRIPTS_DIR})
        """,
        {
            "configured.in": "#!@Python_EXECUTABLE@\nimport pk\nprint(1)\n",
            "by_env": "#!/usr/bin/env python3\nimport pk\nprint(2)\n",
        },
        "[int(subprocess.check_output(f'{sys.prefix}/bin/{n}')) for n in ('configured', 'by_env')]",
        [1, 2],
    ),
    "a_plugin_takes_symbols_from_its_host": Habit(
        """
        add_library(host SHARED host.c)
        add_library(guest MODULE guest.c)
        install(TARGETS host guest DESTINATION pk)
        """,
        {
            "host.c": returning(40, "base"),
            "guest.c": returning("base() + 2", before="int base(void);"),
        },
        "lib('libhost.so', RTLD_GLOBAL) and lib('libguest.so').f()",
        42,
    ),
    "a_header_is_made_from_a_real_binary": Habit(
        """
        add_library(hashed SHARED hashed.c)
        add_custom_command(OUTPUT hash.h DEPENDS hashed COMMAND ${CMAKE_COMMAND}
          -DFILE=$<TARGET_FILE:hashed> -P ${CMAKE_CURRENT_SOURCE_DIR}/hash.cmake)
        add_executable(writer writer.c)
        add_custom_target(if_it_can COMMAND sh -c "$<TARGET_FILE:writer> || true" VERBATIM)
        add_library(knows SHARED a.c hash.h)
        add_dependencies(knows if_it_can)
        target_include_directories(knows PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
        install(TARGETS knows DESTINATION pk)
        install(FILES $<TARGET_FILE:hashed> DESTINATION pk)
        """,
        {
            "hashed.c": returning(1),
            "hash.cmake": """
                file(SHA256 ${FILE} hash)
                string(SUBSTRING ${hash} 0 7 hash)
                file(WRITE hash.h "enum { HASH = 0x${hash} };")
            """,
            "writer.c": returning(
                'fputs("#define V 42", fopen("maybe.h", "w")) < 0', "main", "#include <stdio.h>"
            ),
            "a.c": """
                #include "hash.h"
                #if __has_include("maybe.h")
                #include "maybe.h"
                #else
                #define V 0
                #endif
                int hash(void) { return HASH; }
                int f(void) { return V; }
            """,
        },
        "[lib('libknows.so').f(), lib('libknows.so').hash()"
        " - int(sha256((here / 'libhashed.so').read_bytes()).hexdigest()[:7], 16)]",
        [42, 0],
    ),
    "cythons_own_package_translates_a_module": Habit(
        """
        find_package(Cython MODULE REQUIRED)
        include(UseCython)
        cython_transpile(fast.pyx LANGUAGE C OUTPUT_VARIABLE translated
          CYTHON_ARGS --module-name pk.fast)
        Python_add_library(fast MODULE WITH_SOABI ${translated})
        target_compile_options(fast PRIVATE -O0)
        install(TARGETS fast DESTINATION pk)
        """,
        {"fast.pyx": "def twice(int x):\n    return 2 * x\n"},
        "[(twice := __import__('pk.fast').fast.twice)(21), twice.__module__]",
        [42, "pk.fast"],
    ),
}
