"""Where things are in a pass's sandbox, and where the project's build sees them."""

from __future__ import annotations

from pants_cuda.sandbox.layout import (
    BUILD_CPYTHON,
    BUILD_FILES,
    BUILD_REPOSITORY,
    BUILD_TOP,
    MOUNTS,
    WORK,
)

# In the sandbox.
ROOT = f"{WORK}/root"  # What the build sees as `/`.
OBJECTS = f"{WORK}/objects"
CHANGED = f"{WORK}/changed"  # The files that the build wrote, each named by its hash.
DETECTED = f"{WORK}/detected"  # What nvcc answered to CMake, in this pass or an earlier one.
WHEEL = f"{WORK}/wheel"
DIST_INFO = f"{WORK}/dist-info"

# Mounts. The build sees each below `BUILD_TOP`, as a compile sees it below its own root.
HELPERS = f"{MOUNTS}/helpers"
INTERPRETER = f"{MOUNTS}/interpreter"
NATIVE_GCC = f"{MOUNTS}/native-gcc"
NATIVE_RUNTIME = f"{MOUNTS}/native-runtime"
PROGRAMS = f"{MOUNTS}/programs"
GIT = f"{PROGRAMS}/git"  # With patch and openssl.
DOWNLOADS = f"{MOUNTS}/downloads"
QEMU = f"{MOUNTS}/qemu"
TOOLKIT_PARTS = f"{MOUNTS}/toolkit"
# A compile gets single files of what lies here, as it does of the repository. So a source that
# includes nothing of Python's is the same process for every Python.
BUILD = BUILD_FILES
CPYTHON = BUILD_CPYTHON
REQUIREMENTS = f"{BUILD}/requirements"

# As the build sees them.
REPOSITORY = BUILD_REPOSITORY
TEMPORARY = f"{BUILD_TOP}/{BUILD}/tmp"
CMAKE_BUILD = f"{BUILD_TOP}/{BUILD}/cmake"
OURS = f"{BUILD_TOP}/{WORK}"
HOME = f"{BUILD_TOP}/{BUILD}/home"
LIBRARIES = f"{OURS}/libraries"  # What links get in place of the libraries that they name.
TOOLKIT = "/usr/local/cuda"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
PROXY_PORT = 3128  # `confine.c` leads it to the real one, which differs from pass to pass.

# Each file that only stands for another holds this, and then 32 characters that say for which.
PLACEHOLDER = b"pants-cuda placeholder "
SOCKET = "shims"
CANNOT_TRACE = 125


def seen_by_build(mount: str) -> str:
    return f"{BUILD_TOP}/{mount}"


def part_below(path: str, folder: str) -> str | None:
    """The rest of a path that is the folder or lies in it. The folder "" holds every path."""
    if not folder or path == folder or path.startswith(f"{folder}/"):
        return path[len(folder) :].lstrip("/")
    return None


def is_inside(path: str, *folders: str) -> bool:
    return any(part_below(path, folder) is not None for folder in folders)
