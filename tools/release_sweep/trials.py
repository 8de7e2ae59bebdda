"""What a user would try with each kind of release. A trial returns its verdict, or raises."""

import re
from pathlib import Path
from typing import Any

import tomllib

from .workbench import Failed, Workbench, cudapin_json, wheels_of

INCLUDES = "".join(
    f"#include <{header}>\n" for header in ["cuda_runtime.h", "cuda_fp16.h", "cuda/std/atomic", "thrust/version.h"]
)
KERNEL = """
#include <cub/block/block_reduce.cuh>
__device__ float twice(float x) { return 2 * x; }
__global__ void sum(float* x) {
  using Reduce = cub::BlockReduce<float, 32>;
  __shared__ Reduce::TempStorage storage;
  *x = Reduce(storage).Sum(twice(x[threadIdx.x]));
}
int main(int count, char**) { if (count > 1) sum<<<1, 32>>>(nullptr); }
"""
CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(sweep CXX)
find_package(CUDAToolkit REQUIRED)
find_package(Thrust CONFIG REQUIRED)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.4)
  find_package(CCCL CONFIG REQUIRED)
endif()
"""
CLANG_TABLE = "third_party/conda/clang.toml"
NVCC_WITH_CLANG = "nvcc -ccbin host/clang/bin/clang++ -arch=sm_80 -rdc=true"
# For each list of that table, the commands that build the kernel.
CLANG_ROLES = {
    "nvcc_host": f"{NVCC_WITH_CLANG} kernel.cu",
    "cuda_compiler": "host/clang/bin/clang++ -O2 --cuda-path=tree --offload-arch=sm_80 -fgpu-rdc -c kernel.cu; "
    f"{NVCC_WITH_CLANG} kernel.o",
}
# For each product: its header, its library, and statements that set `a`, `b` and `c` to its version.
LIBRARY_PROGRAMS = {
    "nccl": (
        "nccl.h",
        "nccl",
        "ncclGetVersion(&c); a = c / 10000; b = c / 100 % 100; c %= 100;",
    ),
    "cudnn": (
        "cudnn.h",
        "cudnn",
        "cudnnGetProperty(MAJOR_VERSION, &a); cudnnGetProperty(MINOR_VERSION, &b); cudnnGetProperty(PATCH_LEVEL, &c);",
    ),
    "nvshmem": (
        "nvshmemx.h",
        "nvshmem_host",
        "nvshmemx_vendor_get_version_info(&a, &b, &c);",
    ),
}


def try_toolkit(bench: Workbench, cuda: str) -> str:
    can_compile = has_compiler(cuda)
    # CUDA 12.0 to 12.3 accept no later gcc than 12, so the machine's own may not do.
    selection = "nvcc,cudart,cccl --gcc auto" if can_compile else "cudart:headers+libs,cccl"
    manifest = bench.fetch("--cuda", cuda, "--component", *selection.split())
    for entry in manifest["components"]:
        # The wheels of CUDA 12's compiler give only their headers.
        if wheels_of(entry) and (entry["name"] != "nvcc" or not cuda.startswith("12.")):
            bench.note_unplaced(entry)
    bench.write("includes.cc", INCLUDES)
    if not works_or_was_warned_of(bench, "g++ -fsyntax-only includes.cc", "nv/target"):
        return "needs NVIDIA's archive of CCCL"
    if not can_compile:
        return "the headers work, and the compiler needs NVIDIA's archives"

    check_gpu_table(bench, cuda)
    bench.write("CMakeLists.txt", CMAKE_PROJECT)
    bench.shell("cmake -S . -B build")
    bench.write("kernel.cu", KERNEL)
    bench.shell("nvcc -rdc=true -c kernel.cu; nvcc -rdc=true kernel.o; ./a.out")
    return "works"


def try_clang(bench: Workbench, cuda: str) -> str:
    """Tries the pinned clang in both of its roles, and compares the result with what the catalog offers."""
    # The compiler is a tree of its own, since cudapin refuses a pair that the sweep has not compiled yet.
    gcc = cudapin_json("resolve", "--cuda", cuda, "--gcc", "auto", "--component", "gcc")["components"][0]["version"]
    bench.fetch("--clang", "auto", "--gcc", gcc.split(".")[0], "--component", "clang")
    bench.tree.rename(bench.work / "host")
    (guard,) = bench.work.glob("host/clang/lib/clang/*/include/__clang_cuda_runtime_wrapper.h")
    guard.write_text(re.sub("#error .*", "", guard.read_text()))
    bench.fetch("--cuda", cuda, "--component", "nvcc,cudart,cccl")
    bench.write("kernel.cu", KERNEL)
    offered = tomllib.loads(Path(CLANG_TABLE).read_text())["swept"]
    release = ".".join(cuda.split(".")[:2])
    verdicts = []
    for role, script in CLANG_ROLES.items():
        try:
            bench.shell(f"{script}; ./a.out; grep -q __nv_relfatbin a.out")
        except Failed as failure:
            if release in offered[role]:
                raise
            verdicts.append(f"{role} is refused, since {failure}")
        else:
            verdicts.append(f"{role} works" + ("" if release in offered[role] else f", and can go into {CLANG_TABLE}"))
    return "; ".join(verdicts)


def has_compiler(cuda: str) -> bool:
    return is_pinned("--cuda", cuda, "--from", "wheels,conda", "--component", "nvcc:tools,cudart:tools")


def is_pinned(*selection: str) -> bool:
    try:
        cudapin_json("resolve", *selection)
    except Failed:
        return False
    return True


def works_or_was_warned_of(bench: Workbench, script: str, missing: str) -> bool:
    try:
        bench.shell(script)
    except Failed as failure:
        if missing in str(failure) and any(missing in note for note in bench.notes):
            return False
        raise
    return True


def check_gpu_table(bench: Workbench, cuda: str) -> None:
    accepted = ",".join(re.findall(r"\bsm_\w+", bench.shell("nvcc --list-gpu-code")))
    selection = f"--cuda {cuda} --from wheels,conda --component nvcc --compute-capabilities {accepted}"
    log = bench.shell(f'"$CUDAPIN_TOOL" resolve --offline {selection}')
    if wrong := re.findall(r"has no (sm_\w+)", log):
        raise Failed(f"gpus.toml denies {', '.join(wrong)}, which nvcc accepts")


def try_library(bench: Workbench, cuda: str, product: str, version: str) -> str:
    selection = ["--cuda", cuda, f"--{product}", version, "--component", product]
    if cuda.startswith("11."):
        # CUDA 11's headers are in no wheel that the catalog has, and CUDA 12's declare the same types.
        headers = cudapin_json("list", "cuda", "--cuda", "12")["cuda"]
        newest = [row["version"] for row in headers if row["version"][:3] == "12."][-1]
        bench.fetch("--cuda", newest, "--component", "cudart")
        bench.tree.rename(bench.work / "runtime")
        bench.notes.append(f"compiled with the headers of CUDA {newest}")
        selection.append("--no-deps")
    manifest = bench.fetch(*selection)
    (entry,) = (entry for entry in manifest["components"] if entry["name"] == product)
    bench.note_unplaced(entry)
    check_run_time_needs(bench, entry, manifest)

    header, library, statements = LIBRARY_PROGRAMS[product]
    bench.write(
        "main.cc",
        f"#include <cstdio>\n#include <cuda_runtime.h>\n#include <{header}>\n"
        f'int main() {{ int a, b, c; {statements} printf("%d.%d.%d", a, b, c); }}\n',
    )
    printed = bench.shell(f"g++ main.cc -Iruntime/include -l{library}; ./a.out")
    if printed.split(".") != version.split(".")[:3]:
        raise Failed(f"the library says that it is {printed}")
    return "works"


def check_run_time_needs(bench: Workbench, entry: Any, manifest: Any) -> None:
    """The tree must hold the libraries of every wheel that this one requires."""
    in_tree = {
        re.split("[<>=]", other["requirement"])[0] for other in manifest["components"] if "libs" in other["parts"]
    }
    for line in bench.metadata(entry, "METADATA"):
        required = re.match(r"Requires-Dist: (nvidia-[\w-]+)", line)
        if required and required[1] not in in_tree and "cccl" not in required[1]:
            raise Failed(f"its wheel requires {required[1]}, which the tree lacks")
