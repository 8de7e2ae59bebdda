all: versions indirect

versions: main.cu
	nvcc $(LDFLAGS) $< -o $@ -lcublas -lnccl -lcuda

libcore.so: core.cc
	$(CXX) $(LDFLAGS) -shared -fPIC $< -o $@ -lcublas -lnccl -lcuda -lcudart

indirect: indirect.cc libcore.so
	$(CXX) $(LDFLAGS) $< -o $@ -L. -lcore
