"""NVIDIA's libraries: what `cuda_libs` may name, and where each is found."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pants_cuda.errors import CudaError
from pants_cuda.facts.platforms import Platform


@dataclass(frozen=True)
class CudaLib:
    name: str
    project: str  # On PyPI, less the `-cu12` that CUDA 12 adds.
    folder: str  # Below `nvidia/` in the wheels of CUDA 12.
    files: tuple[str, ...]  # Without prefix or suffix, in load order. Empty if it is only headers.
    abi_offset: int | None = 0  # Its soname's number less CUDA's major; None if `abi` is fixed.
    abi: int = 0
    needs: tuple[str, ...] = ()
    own_version: bool = False  # Whether it is released apart from the toolkit.
    on_windows: bool = True
    includes: tuple[str, ...] = ()  # Those of which it needs the headers alone.
    # Those that it opens as it runs, each with the first toolkit in which it does.
    opens: tuple[tuple[str, tuple[int, int]], ...] = ()

    @property
    def archives(self) -> tuple[str, ...]:
        """The static libraries that NVIDIA's toolkit has of it, named as for `-l`."""
        return (*(f"{file}_static" for file in self.files), *_MORE_ARCHIVES.get(self.name, ()))

    def abi_for(self, major: int) -> int:
        return self.abi if self.abi_offset is None else major + self.abi_offset

    @property
    def shipped(self) -> str:
        """A pattern of its files. NVIDIA's wheels hold others too, such as the wrapper NVBLAS."""
        return rf"(lib)?({'|'.join(self.files)})(-builtins)?(\.so|64_|_).*"

    def file_name(self, file: str, major: int, platform: Platform) -> str:
        """The name by which a binary needs one of `files`."""
        if not platform.windows:
            return f"lib{file}.so.{self.abi_for(major)}"
        if file == "nvJitLink":
            return f"{file}_{major}0_0.dll"
        return (
            f"{file}64_{major}0_0.dll" if file == "nvrtc" else f"{file}64_{self.abi_for(major)}.dll"
        )

    def wheel_folders(self, major: int, platform: Platform) -> tuple[str, ...]:
        """Where NVIDIA's wheels put it, from site-packages."""
        shared, own = ("bin/x86_64", "bin") if platform.windows else ("lib", "lib")
        folders = (f"nvidia/cu{major}/{shared}", f"nvidia/{self.folder}/{own}")
        return folders[1:] if self.own_version else folders

    def project_for(self, major: int) -> str:
        plain = not self.files or (major >= 13 and not self.own_version)
        return self.project if plain else f"{self.project}-cu{major}"


def _with_own_version(name: str, file: str, abi: int) -> CudaLib:
    return CudaLib(name, f"nvidia-{name}", name, (file,), None, abi, (), True, on_windows=False)


DRIVER = "cuda"
# These come with the driver, so they are linked by a stub and never shipped. Values are file stems.
OF_THE_DRIVER = {DRIVER: "cuda", "nvml": "nvidia-ml"}
CUDART = CudaLib("cudart", "nvidia-cuda-runtime", "cuda_runtime", ("cudart",))
# A CMake project finds these without asking.
USUAL_LIBS = (
    CudaLib("nvjitlink", "nvidia-nvjitlink", "nvjitlink", ("nvJitLink",)),
    CudaLib("nvrtc", "nvidia-cuda-nvrtc", "cuda_nvrtc", ("nvrtc",)),
    CudaLib(
        "cublas", "nvidia-cublas", "cublas", ("cublasLt", "cublas"), opens=(("nvrtc", (12, 8)),)
    ),
    CudaLib("curand", "nvidia-curand", "curand", ("curand",), None, 10),
    CudaLib(
        "cufft",
        "nvidia-cufft",
        "cufft",
        ("cufft",),
        -1,
        needs=("nvjitlink",),
        opens=(("nvrtc", (12, 6)),),
    ),
    CudaLib("cusparse", "nvidia-cusparse", "cusparse", ("cusparse",), None, 12, ("nvjitlink",)),
    CudaLib(
        "cusolver",
        "nvidia-cusolver",
        "cusolver",
        ("cusolver",),
        -1,
        needs=("nvjitlink", "cublas", "cusparse"),
    ),
)
LIBS = {
    lib.name: lib
    for lib in (
        *USUAL_LIBS,
        # On Windows its file is named after a release of its own, which no requirement can fix.
        CudaLib("cupti", "nvidia-cuda-cupti", "cuda_cupti", ("cupti",), on_windows=False),
        replace(
            _with_own_version("cudnn", "cudnn", 9),
            opens=(("cublas", (0, 0)), ("nvrtc", (0, 0))),
        ),
        _with_own_version("nccl", "nccl", 2),
        replace(
            _with_own_version("cusparselt", "cusparseLt", 0),
            includes=("cusparse",),
            opens=(("nvrtc", (0, 0)),),
        ),
        CudaLib("cutlass", "nvidia-cutlass", "", (), own_version=True),
    )
}
# What a project's link asks for by naming one of a library's archives, with that library.
STATIC_LIBS = {f"{lib.name}_static": lib.name for lib in LIBS.values() if lib.files}
NVRTC_ARCHIVES = ("nvrtc_static", "nvrtc-builtins_static", "nvptxcompiler_static")
_MORE_ARCHIVES = {
    "nvrtc": NVRTC_ARCHIVES[1:],
    "cufft": ("cufft_static_nocallback",),
    "cusolver": ("cusolver_lapack_static", "cusolver_metis_static"),
}
# The functions that work only when they come from an archive.
ONLY_IN_ARCHIVES = r"nvPTXCompiler\w+|cufftXtSetCallback"
_ALIASES = {"cublaslt": "cublas", "cuda_driver": DRIVER}


def driver_file(name: str, platform: Platform) -> str:
    """The name by which a binary needs one of `OF_THE_DRIVER`."""
    if platform.windows:
        return "nvcuda.dll" if name == DRIVER else f"{name}.dll"
    return f"lib{OF_THE_DRIVER[name]}.so.1"


def parse_cuda_libs(values: Iterable[str]) -> tuple[str, ...]:
    known = (*OF_THE_DRIVER, CUDART.name, *LIBS)
    names = set()
    for value in values:
        name = _ALIASES.get(value.lower(), value.lower())
        if name not in known:
            raise CudaError(f"{value!r} is not a CUDA library. Choose from {', '.join(known)}.")
        names.add(name)
    return tuple(sorted(names))


def lib_linked_as(name: str) -> str | None:
    """The `cuda_libs` entry that `-l<name>` stands for."""
    files = {file: lib.name for lib in (CUDART, *LIBS.values()) for file in lib.files}
    return {**files, **{file: entry for entry, file in OF_THE_DRIVER.items()}}.get(name)


def static_lib_linked_as(name: str) -> str | None:
    """The key of `STATIC_LIBS` that `-l<name>` stands for."""
    return next((f"{lib.name}_static" for lib in LIBS.values() if name in lib.archives), None)


def libs_named(names: Iterable[str]) -> tuple[CudaLib, ...]:
    """The libraries beyond the driver and runtime, each after those that it needs."""
    wanted = set(names)
    return tuple(lib for lib in LIBS.values() if lib.name in wanted)


def with_needs(names: Iterable[str]) -> tuple[CudaLib, ...]:
    return libs_named(name for lib in libs_named(names) for name in (lib.name, *lib.needs))


def lib_providing(name: str) -> str | None:
    """The `cuda_libs` entry that a missing symbol or header points to."""
    lowered = name.lower().replace("__nvjitlink", "nvjitlink")
    for lib in sorted((*LIBS, "nvml"), key=len, reverse=True):
        if lowered.startswith(lib):
            return lib
    if lowered.startswith(("cuda", "__cuda")):
        return CUDART.name
    return DRIVER if name.startswith("cu") and name[2:3].isupper() else None
