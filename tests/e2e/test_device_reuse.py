"""cicc's back end runs once for the same device code, and again for any other."""

import json
import random

from pants_cuda.binaries import fatbin
from pants_cuda.binaries.image import Image
from support.packages import members, sidecar_package
from support.project import nonce

SOURCE = """
    #include <cmath>
    #include "host.h"
    __global__ void root(float *out) { *out = std::sqrt(*out) + SALT; }
    extern "C" int launch(float *out) { root<<<BLOCKS, 1>>>(out); return BLOCKS; }
"""


def back_ends(run):
    return [name.split()[3] for name in run.ran("Compile") if " for compute_" in name]


def test_a_host_edit_a_moved_line_and_another_platform_reuse_the_ptx(project):
    source = SOURCE.replace("SALT", str(nonce()))

    def build(source, header, **wheel):
        project.write(sidecar_package("moved", {"a.cu": source, "host.h": header}, wheel=wheel))
        # Another value of an option makes pantsd go over the steps that it remembers.
        trace = f"dist/{nonce()}.json"
        run = project.run(f"--cuda-trace={trace}", "package", "src/moved:wheel")
        events = json.loads((project.root / trace).read_text())["traceEvents"]
        assert set(run.compilers) <= {event["name"] for event in events} <= set(run.processes)
        return run

    first = build(source, "#define BLOCKS 1\n")
    assert back_ends(first) == ["compute_90"] and "Sources: 1 compiled, 0 from" in first.stderr

    source = source.replace("__global__", "\nint host_only;\n__global__")
    for wheel in ({}, {"platforms": ["manylinux_2_28_aarch64"]}):
        run = build(source, "struct Host { int a; };\n#define BLOCKS 2\n", **wheel)
        assert run.ran("Parse") and not back_ends(run) and not run.ran("Assemble")


def test_a_step_that_two_platforms_share_is_traced_once(project):
    files = {"a.cu": SOURCE.replace("SALT", str(nonce())), "host.h": "#define BLOCKS 1\n"}
    wheel = {"platforms": ["manylinux_2_28_x86_64", "manylinux_2_28_aarch64"]}
    project.write(sidecar_package("twice", files, wheel=wheel))
    run = project.run("--cuda-trace=dist/twice.json", "package", "src/twice:wheel")
    events = json.loads((project.root / "dist/twice.json").read_text())["traceEvents"]
    assert len(run.ran("Assemble")) == sum("Assemble" in event["name"] for event in events) == 1


def test_a_warning_in_device_code_alone_has_its_line(project):
    source = f"__global__ void k() {{\n#ifdef __CUDA_ARCH__\nint unused_{nonce()};\n#endif\n}}\n"
    project.write(sidecar_package("warned", {"a.cu": source}))
    assert "src/warned/a.cu(3): warning" in project.package("src/warned:wheel").stderr


def test_sms_share_ptx_only_where_a_source_is_the_same_for_them(project):
    branch = "#if __CUDA_ARCH__ == 890\n*out += 1;\n#endif"
    kernel = "__global__ void NAME(int *out) {\n*out = SALT;\nBRANCH\n}\n".replace(
        "SALT", str(nonce())
    )
    files = {
        "same.cu": kernel.replace("NAME", "same").replace("BRANCH", ""),
        "apart.cu": kernel.replace("NAME", "apart").replace("BRANCH", branch),
    }
    wheel = {"archs": "80-real;86-real;89-real", "share_ptx": True}
    project.write(sidecar_package("sharing", files, wheel=wheel))
    run = project.package("src/sharing:wheel")
    assert back_ends(run) == ["compute_80", "compute_89", "compute_80"]
    image = Image.of(members(run.wheel)["sharing/libsharing.so"], "the library")
    assert sorted(entry.arch for entry in fatbin.entries(image)) == [
        *["80"] * 2,
        *["86"] * 2,
        *["89"] * 2,
    ]


def test_shared_ptx_keeps_what_the_back_end_makes_of_each_sm(project):
    bodies = {
        "plain": "p[0] = expf(p[1]);",
        "asks": 'p[0] = __nvvm_reflect("__CUDA_ARCH");',
        "libdevice": "p[0] = sinpif(p[1]) + tgammaf(p[2]);",
    }
    start = 'extern "C" __device__ int __nvvm_reflect(const char *);\nextern "C" __global__ void'
    files = {f"{name}.cu": f"{start} k(float *p) {{ {body} }}" for name, body in bodies.items()}
    files["cluster.cu"] = f"{start} __launch_bounds__(256, 1, 2) k(int *p) {{ p[0] = 1; }}"
    code = 'cuda_device_code(name="ptx", sources=["*.cu"], package="kept", format="ptx")'
    wheels = []
    for share in (True, False):
        wheel = {"dependencies": [":ptx"], "archs": "80;86;90", "share_ptx": share}
        project.write(sidecar_package("kept", files, wheel=wheel, more=code))
        wheels.append(members(project.package("src/kept:wheel").wheel))
    assert wheels[0] == wheels[1]
    assert b".maxclusterrank 2" in wheels[0]["kept/cluster.compute_90.ptx"]


EDITED = """
    struct Pair {{ {type} first; {padding} {type} second; }};
    constexpr int kTimes = {constant};
    __global__ void edited(Pair *pair, float *out) {{
    {gap}
    #pragma unroll {unroll}
      for (int i = 0; i < kTimes; ++i) out[i] = pair[i].second / out[i + OFFSET] * out[0] + {last};
    }}
"""
CHOICES = {
    "type": ("float", "double", "short"),
    "padding": ("", "char pad[24];"),
    "constant": (4, 6, 8),
    "unroll": (1, 2),
    "gap": ("", "\n\n"),
    "last": ("__LINE__", "__builtin_LINE()", 'R"(a\nb)"[2]'),
    "defines": (["OFFSET=1"], ["OFFSET=2"]),
    "nvcc_flags": ([], ["--use_fast_math"], ["-fmad=false"], ["-ftz=true"], ["-prec-div=false"]),
}


def test_edits_to_device_code_give_what_plain_nvcc_gives(project):
    rng = random.Random(16)
    state = {name: values[0] for name, values in CHOICES.items()}
    states = []
    for name in rng.sample([*CHOICES, "last", "nvcc_flags"], len(CHOICES) + 2):
        state = {**state, name: rng.choice([v for v in CHOICES[name] if v != state[name]])}
        states.append(state)

    def libraries(*options):
        for state in states:
            library = {name: state[name] for name in ("defines", "nvcc_flags")}
            files = {"a.cu": EDITED.format(**state).encode()}
            project.write(sidecar_package("edited", files, library=library, wheel={"archs": "90"}))
            wheel = project.run(*options, "package", "src/edited:wheel").wheel
            yield members(wheel)["edited/libedited.so"]

    staged = list(libraries())
    assert staged == list(libraries("--no-cuda-staged"))
    assert len(set(staged)) >= len(CHOICES)
