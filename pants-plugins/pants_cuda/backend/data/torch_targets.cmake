# Adds to the targets of PyTorch's own package, whose libraries are only placeholders here.
foreach(_torch_target IN LISTS _cmake_import_check_targets)
  get_target_property(_torch_file ${_torch_target} IMPORTED_LOCATION_RELEASE)
  set_property(TARGET ${_torch_target} PROPERTY IMPORTED_IMPLIB_RELEASE "${_torch_file}")
endforeach()
# Its headers need this standard, and only its later releases say so.
set_property(TARGET c10 APPEND PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_@STANDARD@)
