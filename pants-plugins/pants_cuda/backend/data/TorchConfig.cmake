# What find_package(Torch) reads. PyTorch's own file needs its libraries and probes the machine.
# The link of a shared library gets PyTorch whether or not it names these targets.
get_filename_component(TORCH_INSTALL_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(TORCH_INCLUDE_DIRS
  "${TORCH_INSTALL_PREFIX}/include" "${TORCH_INSTALL_PREFIX}/include/torch/csrc/api/include")
set(TORCH_LIBRARIES torch)
set(TORCH_CXX_FLAGS "")
set(TORCH_FOUND TRUE)
# Projects look for these with find_library, which leaves alone a variable that is set.
set(TORCH_LIBRARY torch CACHE STRING "")
set(TORCH_PYTHON_LIBRARY torch_python CACHE STRING "")

foreach(_torch_target torch torch_cpu torch_cuda torch_python c10 c10_cuda)
  if(NOT TARGET ${_torch_target})
    add_library(${_torch_target} INTERFACE IMPORTED)
    target_include_directories(${_torch_target} INTERFACE ${TORCH_INCLUDE_DIRS})
    target_compile_features(${_torch_target} INTERFACE cxx_std_@STANDARD@)
    if(@WITH_CUDA@)
      target_include_directories(${_torch_target} INTERFACE "$ENV{CUDA_HOME}/include")
      target_link_libraries(${_torch_target} INTERFACE -lcudart)
    endif()
  endif()
endforeach()

if(@WITH_CUDA@)
  # As PyTorch's own does, for projects that count on it.
  enable_language(CUDA)
  string(APPEND CMAKE_CUDA_FLAGS " --expt-relaxed-constexpr --expt-extended-lambda")
endif()
