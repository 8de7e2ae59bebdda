"""Uses the installed package as a program would. Its environment also has NVIDIA's wheel of NCCL 2.28.9."""

import contextlib
import ctypes
import os
import pickle
import sys
import unittest
from pathlib import Path
from unittest import mock

import cudapin
import cudapin.project

SELECTION: cudapin.Selection = {"cuda": "13.0.2", "nccl": "2.28.9", "components": ["nccl"], "parts": ["headers"]}


class Api(unittest.TestCase):
    def test_locate_searches_this_interpreter(self) -> None:
        nccl = cudapin.locate("nccl", min_version="2.23.4")
        self.assertEqual((nccl.version, nccl.cuda_major), ("2.28.9", 13))
        self.assertTrue(nccl.path.is_relative_to(sys.prefix))
        number = ctypes.c_int()
        ctypes.CDLL(str(nccl.path)).ncclGetVersion(ctypes.byref(number))
        self.assertEqual(number.value, 22809)

    def test_locate_sees_a_folder_that_the_program_added_to_its_search_path(self) -> None:
        library = Path("vendored/nvidia/cudnn/lib/libcudnn.so.9").absolute()
        library.parent.mkdir(parents=True)
        library.touch()
        sys.path.append("vendored")
        self.assertEqual(cudapin.locate("cudnn").path, library)

    def test_fetch_writes_the_tree_that_resolve_describes(self) -> None:
        tree = cudapin.fetch(out="-a tree", **SELECTION)
        self.assertTrue((tree.path / "include/nccl.h").is_file())
        self.assertEqual(tree["nccl"], "2.28.9")
        self.assertEqual(tree.components, cudapin.resolve(**SELECTION).components)
        self.assertIn("nvidia-nccl-cu13>=2.28.9,<3", tree.requirements)
        self.assertEqual(tree.requirements, (tree.path / "requirements.txt").read_text().split())

    def test_each_kind_of_failure_has_its_exception(self) -> None:
        with self.assertRaisesRegex(cudapin.NotFoundError, "2.99 or later is needed"):
            cudapin.locate("nccl", min_version="2.99")
        with self.assertRaises(cudapin.DownloadError):
            cudapin.fetch("out", cuda="13.0.2", sources=["nowhere"], cache_dir="empty")
        with self.assertRaises(cudapin.LockError):
            cudapin.resolve(cuda="13.0.2", locked=True)
        with self.assertRaisesRegex(cudapin.RequestError, "in quotes"):
            cudapin.resolve(cuda=12.10)  # type: ignore[arg-type]
        with self.assertRaisesRegex(cudapin.RequestError, "unexpected argument"):
            cudapin.resolve(cdua="13.0.2")
        with self.assertRaises(cudapin.RequestError) as raised:
            cudapin.resolve(cuda="13.98.0")
        self.assertIn("cudapin list", pickle.loads(pickle.dumps(raised.exception)).hint)

    def test_a_warning_of_the_command_is_a_python_warning(self) -> None:
        with self.assertWarnsRegex(cudapin.CudapinWarning, "sm_70"):
            cudapin.resolve(cuda="13.0.2", compute_capabilities="sm_70")

    def test_every_product_of_the_executable_is_a_keyword(self) -> None:
        self.assertIn("cutensor", cudapin.products())
        for product in cudapin.products():
            with self.assertRaisesRegex(cudapin.RequestError, "0.0.1 is not known"):
                cudapin.resolve(**{"cuda": "13.0.2", product: "0.0.1"})

    def test_lists_and_switches_mean_what_they_say(self) -> None:
        both = cudapin.resolve(cuda="13.0.2", compute_capabilities=["sm_80", "sm_90"])
        self.assertEqual(both["compute_capabilities"], ["sm_80", "sm_90"])
        with self.assertRaisesRegex(cudapin.RequestError, "empty list"):
            cudapin.resolve(cuda="13.0.2", components=[])
        with mock.patch.dict(os.environ, CUDAPIN_LOCKED="1"):
            self.assertEqual(cudapin.resolve(cuda="13.0.2", locked=False)["cuda"], "13.0.2")

    def test_a_hint_is_spelled_as_a_keyword(self) -> None:
        with self.assertRaises(cudapin.RequestError) as raised:
            cudapin.resolve(cuda="12.5")
        self.assertIn('`cuda="12.5.1"`', raised.exception.hint or "")

    def test_the_build_provider_follows_the_project_or_else_its_environment(self) -> None:
        def requirements(table: str) -> list[str]:
            Path("project").mkdir(exist_ok=True)
            Path("project/pyproject.toml").write_text(f"[tool.cudapin]\nlink_mode = 'copy'\n{table}")
            with contextlib.chdir("project"), mock.patch.dict(os.environ, TF_CUDNN_VERSION="9.13.0"):
                return cudapin.project.dynamic_metadata({}, {})["dependencies"]

        self.assertNotIn("cudnn", " ".join(requirements("cuda = '13.0.2'")))
        matched = requirements("python = true\ncuda = '13.0.2'\ncomponents = ['nccl']\nno_deps = true")
        self.assertEqual(matched, ["nvidia-nccl-cu13>=2.28.9,<3"])


unittest.main()
