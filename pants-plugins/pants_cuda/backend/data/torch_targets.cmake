# Adds to the targets of PyTorch's own package, whose libraries are only placeholders here.
foreach(_torch_target IN LISTS _cmake_import_check_targets)
  get_target_property(_torch_file ${_torch_target} IMPORTED_LOCATION_RELEASE)
  set_property(TARGET ${_torch_target} PROPERTY IMPORTED_IMPLIB_RELEASE "${_torch_file}")
endforeach()
# Its headers need this standard, and only its later releases say so.
set_property(TARGET c10 APPEND PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_@STANDARD@)
# The package looks for these in vain on any machine, so they are nothing to warn of.
get_property(_torch_missing GLOBAL PROPERTY PACKAGES_NOT_FOUND)
list(REMOVE_ITEM _torch_missing MKL MKLDNN)
set_property(GLOBAL PROPERTY PACKAGES_NOT_FOUND "${_torch_missing}")
