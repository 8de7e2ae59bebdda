cmake_minimum_required(VERSION 3.25)
project(versions LANGUAGES CXX CUDA)

find_package(cudapin REQUIRED)

add_executable(versions main.cu)
target_link_libraries(versions PRIVATE CUDA::cublas CUDA::nccl CUDA::cuda_driver)
cudapin_add_wheel_rpaths(versions package/tools)
install(TARGETS versions DESTINATION package/tools)

add_library(core SHARED core.cc)
target_link_libraries(core PRIVATE CUDA::cublas CUDA::nccl CUDA::cuda_driver CUDA::cudart)
add_executable(indirect indirect.cc)
target_link_libraries(indirect PRIVATE core)
