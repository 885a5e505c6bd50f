"""Where things are in every sandbox. Paths are relative, so that no output names a machine."""

MOUNTS = ".cuda"
GCC = f"{MOUNTS}/gcc"
NVCC = f"{MOUNTS}/nvcc"
HEADERS = f"{MOUNTS}/headers"
PYTHON = f"{MOUNTS}/python"
PYTHON_PACKAGES = f"{MOUNTS}/python-packages"
TOOL = f"{MOUNTS}/tool"
LOCKED_MOUNTS = f"{MOUNTS}/locked-"  # How the mount of each `cuda_locked_library` starts.
LAUNCHER = f"{MOUNTS}/launcher"

WORK = ".cuda-work"
REQUEST = f"{WORK}/request.json"
GATE = ".cuda-gate"
DOWNLOADS = ".cuda-downloads"


def gcc_program(triple: str, name: str) -> str:
    """The path of `gcc`, `g++` or one of binutils."""
    return f"{GCC}/bin/{triple}-{name}"


SETUPTOOLS = f"{MOUNTS}/setuptools"
