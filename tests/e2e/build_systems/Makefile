versions: main.cu
	nvcc $< -o $@ -lcublas -lnccl -lcuda
