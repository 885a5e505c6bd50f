# CMake's own file of this name takes the host compiler for Microsoft's, and turns MSVC on.
set(CMAKE_CUDA_VERBOSE_LINK_FLAG "-Wl,-v")
set(CMAKE_CUDA_COMPILE_OPTIONS_PIC "")
set(CMAKE_CUDA_COMPILE_OPTIONS_PIE "")
set(CMAKE_SHARED_LIBRARY_CUDA_FLAGS "")

# The names and rules of mingw-w64, also where CUDA is the only language.
include(Platform/Windows-GNU)
foreach(_kind SHARED_LIBRARY SHARED_MODULE)
  set(CMAKE_CUDA_CREATE_${_kind}
    "<CMAKE_CUDA_HOST_LINK_LAUNCHER> -shared <LINK_FLAGS> -o <TARGET> -Wl,--out-implib,<TARGET_IMPLIB> <OBJECTS> <LINK_LIBRARIES> -lcudart")
endforeach()
set(CMAKE_CUDA_LINK_EXECUTABLE
  "<CMAKE_CUDA_HOST_LINK_LAUNCHER> <LINK_FLAGS> <OBJECTS> -o <TARGET> <LINK_LIBRARIES> -lcudart")
