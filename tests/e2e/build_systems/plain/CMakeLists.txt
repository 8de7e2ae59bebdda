# Knows nothing of cudapin, and does not enable the language CUDA.
cmake_minimum_required(VERSION 3.25)
project(plain LANGUAGES CXX)

find_package(CUDAToolkit REQUIRED)
find_library(NCCL nccl REQUIRED)

add_library(core SHARED ../core.cc)
target_link_libraries(core PRIVATE CUDA::cublas "${NCCL}" CUDA::cuda_driver CUDA::cudart)
add_executable(indirect ../indirect.cc)
target_link_libraries(indirect PRIVATE core)
