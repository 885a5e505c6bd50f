ROWOPS = ["src/rowops:python", "src/rowops:sidecar"]

CU124_ARCHS = "70-real;75-real;80-real;86-real;87-real;89-real;90"
CU128_ARCHS = "70-real;75-real;80-real;86-real;87-real;89-real;90-real;100-real;120-real"
CU131_ARCHS = "75-real;80-real;86-real;87-real;89-real;90-real;100-real;120-real"

cuda_wheel(
    name="wheel_cu131",
    pyproject="src/rowops/pyproject.toml",
    dependencies=ROWOPS,
    toolchains=["toolchains:cu131"],
    archs=CU131_ARCHS,
)

cuda_wheel(
    name="wheel_cu124",
    pyproject="src/rowops/pyproject.toml",
    dependencies=ROWOPS,
    toolchains=["toolchains:cu124"],
    archs=CU124_ARCHS,
)

cuda_wheel(
    name="wheel_cu131_aarch64",
    pyproject="src/rowops/pyproject.toml",
    dependencies=ROWOPS,
    toolchains=["toolchains:cu131"],
    archs=CU131_ARCHS,
    platforms=["manylinux_2_28_aarch64"],
)

cuda_wheel(
    name="wheel_cu131_win",
    pyproject="src/rowops/pyproject.toml",
    dependencies=ROWOPS,
    toolchains=["toolchains:cu131"],
    archs=CU131_ARCHS,
    platforms=["win_amd64"],
)

cuda_wheel(
    name="wheel_all",
    pyproject="src/rowops/pyproject.toml",
    dependencies=ROWOPS,
    toolchains=["toolchains:cu124", "toolchains:cu128", "toolchains:cu131"],
    # The first condition that holds wins.
    archs={"cuda<12.8": CU124_ARCHS, "cuda<13": CU128_ARCHS, "cuda>=13": CU131_ARCHS},
)

# The remote cache tests run with the very file that users copy.
file(name="ci_config", source="pants.ci.toml")

files(
    name="test_subjects",
    sources=[
        "pants",
        "pants.toml",
        "pyproject.toml",
        "BUILD",
        "CHANGELOG.md",
        "LICENSE",
        "README.md",
        "3rdparty/*",
        "benchmarks/llama.py",
        "docs/*",
        "examples/**/*",
        "src/rowops/*",
        "tests/rowops/*",
        "toolchains/BUILD",
        ".github/workflows/*",
    ],
)
