# Written by cudapin. find_package(cudapin) gives a target CUDA::<name> for each library of this tree, and the function
# cudapin_add_wheel_rpaths. If the tree has a compiler, it also gives all that find_package(CUDAToolkit) gives.

get_filename_component(cudapin_TREE "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

# Later searches find the tree's libraries before those of any other installation.
list(INSERT CMAKE_PREFIX_PATH 0 "${cudapin_TREE}")
list(INSERT CMAKE_LIBRARY_PATH 0 "${cudapin_TREE}/stubs/lib")
# CMake puts none of these folders into an rpath, where the stubs of the driver and NVML would hide the real ones.
list(APPEND CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES "${cudapin_TREE}/stubs/lib" "${cudapin_TREE}/lib/stubs")
# The linker looks here for what a shared library needs. The option's syntax has no room for a comma or a `>`.
if(IS_DIRECTORY "${cudapin_TREE}/stubs/sonames" AND NOT cudapin_TREE MATCHES "[,>]")
  add_link_options("$<HOST_LINK:LINKER:-rpath-link=${cudapin_TREE}/stubs/sonames>")
endif()

if(EXISTS "${cudapin_TREE}/bin/nvcc")
  include(CMakeFindDependencyMacro)
  set(CUDAToolkit_ROOT "${cudapin_TREE}")
  find_dependency(CUDAToolkit)
endif()

# Lets <target>, once it is installed in the folder <destination> of a wheel, find the libraries in NVIDIA's wheels.
function(cudapin_add_wheel_rpaths target destination)
  if(IS_ABSOLUTE "${destination}")
    message(FATAL_ERROR "cudapin_add_wheel_rpaths needs a folder inside the wheel, such as my_package, and got ${destination}.")
  endif()
  get_property(folders GLOBAL PROPERTY CUDAPIN_WHEEL_LIBRARY_FOLDERS)
  foreach(folder IN LISTS folders)
    file(RELATIVE_PATH relative "/site-packages/${destination}" "/site-packages/${folder}")
    set_property(TARGET "${target}" APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${relative}")
  endforeach()
  # NVIDIA's libraries inherit an RPATH, but no RUNPATH. NVRTC 13.0 has neither, and needs one to open its builtins.
  set_property(TARGET "${target}" APPEND PROPERTY LINK_OPTIONS "$<HOST_LINK:LINKER:--disable-new-dtags>")
  set_property(TARGET "${target}" PROPERTY CUDAPIN_IN_WHEEL TRUE)
endfunction()

# Makes a target of a wheel that links CUDA::<name> load <file> too, since the RUNPATH of <name> does not lead to it.
function(_cudapin_load_with name file)
  set(option "LINKER:SHELL:--push-state --no-as-needed \"${cudapin_TREE}/${file}\" --pop-state")
  set_property(TARGET "CUDA::${name}" APPEND PROPERTY INTERFACE_LINK_OPTIONS
    "$<$<BOOL:$<TARGET_PROPERTY:CUDAPIN_IN_WHEEL>>:$<HOST_LINK:${option}>>")
endfunction()

# Defines CUDA::<name>, unless FindCUDAToolkit has. <file> is relative to the tree. The other arguments are linked too.
function(_cudapin_add_library name file)
  if(TARGET "CUDA::${name}")
    return()
  endif()
  if(file MATCHES "[.]a$")
    add_library("CUDA::${name}" STATIC IMPORTED)
  else()
    add_library("CUDA::${name}" SHARED IMPORTED)
  endif()
  set_property(TARGET "CUDA::${name}" PROPERTY IMPORTED_LOCATION "${cudapin_TREE}/${file}")
  set_property(TARGET "CUDA::${name}" PROPERTY INTERFACE_LINK_LIBRARIES ${ARGN})
  foreach(folder include include/cccl)
    if(IS_DIRECTORY "${cudapin_TREE}/${folder}")
      set_property(TARGET "CUDA::${name}" APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${cudapin_TREE}/${folder}")
    endif()
  endforeach()
endfunction()

