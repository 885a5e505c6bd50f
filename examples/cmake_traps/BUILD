# This project generates sources with a program of its own, and has a version script and install code.
cuda_cmake_project(name="native", sources=["CMakeLists.txt", "src/*"])

cuda_wheel(
    name="wheel",
    dependencies=[":native"],
    toolchains=["toolchains:cu131"],
    archs="90-real",
    platforms=["manylinux_2_28_x86_64", "win_amd64"],
)
