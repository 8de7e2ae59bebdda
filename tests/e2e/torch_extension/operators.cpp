#include <ATen/cuda/CUDAContext.h>
#include <Python.h>
#include <torch/library.h>

#include <sstream>
#include <stdexcept>

void launch_scale(float* values, unsigned count, float factor, cudaStream_t stream);

static void scale(at::Tensor values, double factor) {
  // A stream and a standard exception both break if the extension and torch use different C++ libraries.
  if (factor == 0) {
    std::ostringstream message;
    message << "scaling " << values.numel() << " values by " << factor << " would lose them";
    throw std::runtime_error(message.str());
  }
  TORCH_CHECK(values.is_cuda(), "the ", values.numel(), " values are not on a GPU");
  launch_scale(values.data_ptr<float>(), values.numel(), factor, at::cuda::getCurrentCUDAStream());
}

TORCH_LIBRARY(scaled, library) { library.def("scale(Tensor(a!) values, float factor) -> ()", &scale); }

static PyObject* runtime_version(PyObject*, PyObject*) {
  int loaded = 0;
  cudaRuntimeGetVersion(&loaded);
  return Py_BuildValue("ii", CUDART_VERSION, loaded);
}

static PyMethodDef functions[] = {{"runtime_version", runtime_version, METH_NOARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_scaled", nullptr, -1, functions};

PyMODINIT_FUNC PyInit__scaled() { return PyModule_Create(&definition); }
