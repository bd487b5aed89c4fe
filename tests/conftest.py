import os
import subprocess
from pathlib import Path

import pytest

# TensorFlow's own kernels are the reference, not oneDNN's.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # some tests import ONNX Runtime before unfreeze

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference corpus in ../shared")
    return folder


@pytest.fixture(scope="session")
def corpus(shared):
    return shared / "corpus"


@pytest.fixture(scope="session")
def tfjs():
    """A function from a TensorFlow.js version to a node_modules folder that holds it."""
    cache = Path(os.environ.get("UNFREEZE_CORPUS_CACHE", Path.home() / ".cache" / "unfreeze-corpus"))

    def node_modules(version="4.22.0"):
        folder = cache / f"tfjs-{version}"
        if not (folder / "installed").exists():
            folder.mkdir(parents=True, exist_ok=True)
            install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(folder)]
            subprocess.run([*install, f"@tensorflow/tfjs@{version}"], check=True)
            (folder / "installed").touch()
        return folder / "node_modules"

    return node_modules


@pytest.fixture(params=["auto", "numpy"])
def engine(request):
    return request.param
