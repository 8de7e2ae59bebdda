cmake_minimum_required(VERSION 3.28)
project(calls LANGUAGES CXX CUDA)

add_executable(calls calls.cu twice.cu)
set_target_properties(calls PROPERTIES CUDA_SEPARABLE_COMPILATION ON)

# With Ninja, CMake scans C++20 sources for modules.
add_executable(overflow overflow.cc)
target_compile_features(overflow PRIVATE cxx_std_20)
