"""Where things are in every sandbox. Paths are relative, so that no output names a machine."""

MOUNTS = ".cuda"
GCC = f"{MOUNTS}/gcc"
NVCC = f"{MOUNTS}/nvcc"
HEADERS = f"{MOUNTS}/headers"
PYTHON = f"{MOUNTS}/python"
PYTHON_PACKAGES = f"{MOUNTS}/python-packages"
TOOL = f"{MOUNTS}/tool"
LOCKED_MOUNTS = f"{MOUNTS}/locked-"  # How the mount of each `cuda_locked_library` starts.
TORCH_MOUNT = f"{MOUNTS}/torch"
CPYTHON_MOUNT = f"{MOUNTS}/cpython"
LAUNCHER = f"{MOUNTS}/launcher"
THINNER = f"{MOUNTS}/thinner"

WORK = ".cuda-work"
REQUEST = f"{WORK}/request.json"
GATE = ".cuda-gate"
DOWNLOADS = ".cuda-downloads"

# A project's own build sees a compile's sandbox at this path, with the repository's files one
# folder further down, so that its globs find none of ours.
BUILD_TOP = "/pants-cuda"
BUILD_REPOSITORY = f"{BUILD_TOP}/repository"
# What such a build is given as files and not as mounts, so that a compile has only those it reads.
BUILD_FILES = ".cuda-build"
BUILD_CPYTHON = f"{BUILD_FILES}/cpython"


def from_sandbox_root(path: str) -> str:
    """How a compile reaches a path of a project's own build. Any other path stays as it is."""
    for top in (BUILD_REPOSITORY, BUILD_TOP):
        if f"{path}/".startswith(f"{top}/"):
            return path[len(top) :].lstrip("/") or "."
    return path


def gcc_program(triple: str, name: str) -> str:
    """The path of `gcc`, `g++` or one of binutils."""
    return f"{GCC}/bin/{triple}-{name}"


SETUPTOOLS = f"{MOUNTS}/setuptools"
