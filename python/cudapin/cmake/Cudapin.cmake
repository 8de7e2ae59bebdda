# include(Cudapin) fetches what [tool.cudapin] in pyproject.toml selects into `cuda` in the build folder, makes that
# tree's nvcc the CUDA compiler, selects its GPUs, and loads the tree's CMake package.
# Put it after project() and before enable_language(CUDA). If project() has enabled no language, this enables CXX,
# with the tree's own compiler if there is one.

if(CMAKE_CUDA_COMPILER_LOADED)
  message(FATAL_ERROR "include(Cudapin) comes too late to choose the CUDA compiler. "
                      "Take CUDA out of project(), and call enable_language(CUDA) after the include.")
endif()

# The nearest pyproject.toml, since CMakeLists.txt may be in a folder below it.
set(_cudapin_project "${CMAKE_SOURCE_DIR}")
while(NOT EXISTS "${_cudapin_project}/pyproject.toml")
  if(_cudapin_project STREQUAL "/")
    message(FATAL_ERROR "include(Cudapin) found no pyproject.toml in ${CMAKE_SOURCE_DIR} or above it.")
  endif()
  cmake_path(GET _cudapin_project PARENT_PATH _cudapin_project)
endwhile()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${_cudapin_project}/pyproject.toml")

if(NOT Python_EXECUTABLE)
  find_package(Python REQUIRED COMPONENTS Interpreter)
endif()
set(_cudapin_tree "${CMAKE_BINARY_DIR}/cuda")
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m cudapin.project --out "${_cudapin_tree}"
  WORKING_DIRECTORY "${_cudapin_project}"
  COMMAND_ERROR_IS_FATAL ANY
)

if(EXISTS "${_cudapin_tree}/bin/nvcc")
  set(CMAKE_CUDA_COMPILER "${_cudapin_tree}/bin/nvcc")
  # CMake examines a compiler once, and would go on believing in the version that was here before.
  file(SHA256 "${CMAKE_CUDA_COMPILER}" _cudapin_nvcc)
  if(NOT _cudapin_nvcc STREQUAL _CUDAPIN_EXAMINED_NVCC)
    file(REMOVE "${CMAKE_PLATFORM_INFO_DIR}/CMakeCUDACompiler.cmake")
    set(_CUDAPIN_EXAMINED_NVCC "${_cudapin_nvcc}" CACHE INTERNAL "The SHA-256 of the nvcc that CMake examined")
  endif()
endif()

# The selection's GPUs beat the shell's and those that CMake chose in an earlier run, but not an explicit -D.
execute_process(
  COMMAND "${CMAKE_COMMAND}" -E env --unset=CUDAARCHS --unset=TORCH_CUDA_ARCH_LIST
    "${Python_EXECUTABLE}" -m cudapin env "${_cudapin_tree}" --format json
  OUTPUT_VARIABLE _cudapin_variables
  ERROR_VARIABLE _cudapin_messages
  RESULT_VARIABLE _cudapin_status
)
if(NOT _cudapin_status EQUAL 0)
  message(FATAL_ERROR "${_cudapin_messages}")
endif()
string(JSON _cudapin_gpus ERROR_VARIABLE _cudapin_has_no_gpus GET "${_cudapin_variables}" set CUDAARCHS)
if(NOT _cudapin_has_no_gpus)
  unset(ENV{CUDAARCHS})
  get_property(_cudapin_origin CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING)
  if(NOT DEFINED CACHE{CMAKE_CUDA_ARCHITECTURES} OR _cudapin_origin STREQUAL "CUDA architectures")
    set(CMAKE_CUDA_ARCHITECTURES "${_cudapin_gpus}")
  endif()
  if(NOT DEFINED CACHE{TORCH_CUDA_ARCH_LIST})
    string(JSON TORCH_CUDA_ARCH_LIST GET "${_cudapin_variables}" set TORCH_CUDA_ARCH_LIST)
  endif()
endif()

file(GLOB _cudapin_gxx "${_cudapin_tree}/gcc/bin/g++" "${_cudapin_tree}/gcc/bin/aarch64-linux-gnu-g++")
if(_cudapin_gxx)
  if(CMAKE_C_COMPILER_LOADED OR CMAKE_CXX_COMPILER_LOADED)
    message(FATAL_ERROR "include(Cudapin) comes too late to choose the pinned compiler. "
                        "Give project() LANGUAGES NONE, and enable the languages after the include.")
  endif()
  string(REGEX REPLACE "g[+][+]$" "gcc" CMAKE_C_COMPILER "${_cudapin_gxx}")
  set(CMAKE_CXX_COMPILER "${_cudapin_gxx}")
  if(EXISTS "${_cudapin_tree}/clang/bin/clang++")
    set(CMAKE_C_COMPILER "${_cudapin_tree}/clang/bin/clang")
    set(CMAKE_CXX_COMPILER "${_cudapin_tree}/clang/bin/clang++")
  endif()
  set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
  # The machine's librt and libm belong to another glibc.
  file(GLOB _cudapin_sysroot "${_cudapin_tree}/gcc/*/sysroot/usr")
  list(PREPEND CMAKE_PREFIX_PATH "${_cudapin_sysroot}")
endif()
if(NOT CMAKE_C_COMPILER_LOADED)
  enable_language(CXX)
endif()
list(PREPEND CMAKE_PREFIX_PATH "${_cudapin_tree}")
find_package(cudapin CONFIG REQUIRED PATHS "${_cudapin_tree}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
