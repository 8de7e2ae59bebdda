# Written by cudapin. find_package(cudapin) gives a target CUDA::<name> for each library of this tree, and the function
# cudapin_add_wheel_rpaths. If the tree has a compiler, it also gives all that find_package(CUDAToolkit) gives.

get_filename_component(cudapin_TREE "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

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
endfunction()

# Defines CUDA::<name>, unless FindCUDAToolkit has. <file> is relative to the tree. The other arguments are linked too.
function(_cudapin_add_library name file)
  if(TARGET "CUDA::${name}")
    return()
  endif()
  if(file MATCHES "^lib/stubs/")
    # A file that is given as IMPORTED_IMPLIB is linked, but its folder never reaches an rpath.
    if(CMAKE_VERSION VERSION_LESS 3.28)
      message(WARNING "CUDA::${name} is left out, since linking a stub needs CMake 3.28. Upgrade CMake, or fetch the part `libs`.")
      return()
    endif()
    set(type SHARED)
    set(property IMPORTED_IMPLIB)
  elseif(file MATCHES "[.]a$")
    set(type STATIC)
    set(property IMPORTED_LOCATION)
  else()
    set(type SHARED)
    set(property IMPORTED_LOCATION)
  endif()
  add_library("CUDA::${name}" ${type} IMPORTED)
  set_property(TARGET "CUDA::${name}" PROPERTY ${property} "${cudapin_TREE}/${file}")
  set_property(TARGET "CUDA::${name}" PROPERTY INTERFACE_LINK_LIBRARIES ${ARGN})
  foreach(folder include include/cccl)
    if(IS_DIRECTORY "${cudapin_TREE}/${folder}")
      set_property(TARGET "CUDA::${name}" APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${cudapin_TREE}/${folder}")
    endif()
  endforeach()
endfunction()

