cmake_minimum_required(VERSION 3.28)
project(versions LANGUAGES CXX CUDA)

find_package(cudapin REQUIRED)

add_executable(versions main.cu)
target_link_libraries(versions PRIVATE CUDA::cublas CUDA::nccl CUDA::cuda_driver)
cudapin_add_wheel_rpaths(versions package/tools)
install(TARGETS versions DESTINATION package/tools)
