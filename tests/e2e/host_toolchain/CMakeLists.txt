cmake_minimum_required(VERSION 3.28)
project(sum LANGUAGES CXX CUDA)

find_package(CUDAToolkit REQUIRED)

add_executable(sum sum.cu)
target_link_libraries(sum PRIVATE CUDA::cublas)
