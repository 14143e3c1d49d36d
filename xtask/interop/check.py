"""Round trips between axten and NumPy, PyTorch and the safetensors package."""

import itertools
import re
import sys
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import axten_py as axten
import huggingface_hub
import numpy as np
import safetensors.torch
import torch

Contents = tuple[str, list[int], bytes]

# axten's dtypes, under the names that NumPy and PyTorch share.
SHARED = (
    {name: name for name in ("bool", "complex64", "complex128")}
    | {f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)}
    | {f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)}
    | {f"float{bits}": f"f{bits}" for bits in (16, 32, 64)}
)
DTYPES = SHARED | {"bfloat16": "bf16", "float8_e4m3fn": "f8e4m3", "float8_e5m2": "f8e5m2"}


def contents(x: Any) -> Contents:
    """Describe an array, or a tensor of either side, as axten does."""
    if isinstance(x, np.ndarray):
        return SHARED[x.dtype.name], list(x.shape), x.astype(x.dtype.newbyteorder("=")).tobytes()
    if isinstance(x, torch.Tensor):
        flat = torch.empty(x.numel(), dtype=x.dtype).copy_(x.reshape(-1))
        data = flat.view(torch.uint8).numpy().tobytes() if x.numel() else b""
        return DTYPES[str(x.dtype).removeprefix("torch.")], list(x.shape), data
    described: Contents = x.contents()
    return described


def all_contents(tensors: Any) -> dict[str, Contents]:
    """Describe each value of a mapping."""
    return {name: contents(x) for name, x in tensors.items()}


def arrays() -> Iterator[tuple[str, Any]]:
    """Give each of NumPy's dtypes in each kind of layout."""
    for dtype in SHARED:
        x = (np.arange(24) % 7).astype(dtype).reshape(2, 3, 4)
        broadcast = np.broadcast_to(x[0, 1], (2, 4))
        views = [x, x.T, x[::-1, 1:, ::-2], x[1, 1, 1, ...], x[:, :0], broadcast]
        yield from ((f"{dtype}.{index}", view) for index, view in enumerate(views))


def tensors() -> Iterator[tuple[str, Any]]:
    """Give each of PyTorch's dtypes in each kind of layout."""
    for dtype in DTYPES:
        x = (torch.arange(24) % 7).to(getattr(torch, dtype)).reshape(2, 3, 4)
        views = [x, x.permute(2, 0, 1), x[1:, :, ::2], x[1, 1, 1], x[:, :0]]
        yield from ((f"{dtype}.{index}", view) for index, view in enumerate(views))


class Legacy:
    """A producer from before DLPack 1.0."""

    def __init__(self, inner: Any) -> None:
        """Wrap a producer of any version."""
        self.inner = inner

    def __dlpack_device__(self) -> Any:
        """Say where the memory is."""
        return self.inner.__dlpack_device__()

    def __dlpack__(self, stream: int | None = None) -> Any:
        """Give the older struct."""
        return self.inner.__dlpack__(stream=stream)


class Files(unittest.TestCase):
    """Each side reads what the other wrote."""

    def setUp(self) -> None:
        """Make a folder."""
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_npy(self) -> None:
        """Load every version and byte order, and save the very bytes that NumPy does."""
        theirs, ours = self.folder / "theirs.npy", self.folder / "ours.npy"
        for name, x in arrays():
            for version, order in itertools.product((1, 2, 3), "<>"):
                with theirs.open("wb") as file:
                    stored = x.astype(x.dtype.newbyteorder(order))
                    np.lib.format.write_array(file, stored, (version, 0))
                self.assertEqual(contents(axten.load_npy(theirs)), contents(x), name)
            np.save(theirs, x)
            axten.save_npy(ours, axten.Held(x))
            self.assertEqual(ours.read_bytes(), theirs.read_bytes(), name)

    def test_npz(self) -> None:
        """Pass stored and compressed archives both ways, and add to NumPy's."""
        path, given = self.folder / "x.npz", dict(arrays())
        expected = all_contents(given)
        for save in (np.savez, np.savez_compressed):
            save(path, **given)
            self.assertEqual(all_contents(axten.load_npz(path)), expected)
            axten.update_npz(path, {"größe": axten.Held(np.ones(2))})
            with np.load(path) as loaded:
                self.assertEqual(all_contents(loaded), expected | {"größe": contents(np.ones(2))})
        for save in (axten.save_npz, axten.save_npz_compressed):
            save(path, {name: axten.Held(x) for name, x in given.items()})
            with np.load(path) as loaded:
                self.assertEqual(all_contents(loaded), expected)

    def test_safetensors(self) -> None:
        """Pass a file with metadata both ways, and read shards."""
        given = {name: x for name, x in tensors() if x.dtype != torch.complex128}
        packed = {name: x.contiguous().clone() for name, x in given.items()}
        path, expected, notes = self.folder / "x.safetensors", all_contents(given), {"k": "é"}
        safetensors.torch.save_file(packed, path, notes)
        self.assertEqual(all_contents(axten.load_safetensors(path)), expected)
        self.assertEqual(all_contents(axten.map_safetensors(path)), expected)
        self.assertEqual(axten.metadata(path), notes)

        axten.save_safetensors(path, {name: axten.Held(x) for name, x in given.items()}, notes)
        self.assertEqual(all_contents(safetensors.torch.load_file(path)), expected)
        with safetensors.safe_open(path, "pt") as file:
            self.assertEqual(file.metadata(), notes)

        weights = {f"layer.{index}": torch.full([100], index / 3) for index in range(4)}
        huggingface_hub.save_torch_state_dict(weights, self.folder, max_shard_size=900)
        index = self.folder / "model.safetensors.index.json"
        self.assertEqual(all_contents(axten.load_safetensors(index)), all_contents(weights))

    def test_real_weights(self) -> None:
        """Load a model from its folder in the cache."""
        model = "sentence-transformers/all-MiniLM-L6-v2"
        path = Path(huggingface_hub.hf_hub_download(model, "model.safetensors"))
        expected = all_contents(safetensors.torch.load_file(path))
        self.assertEqual(len(expected), 104)
        for load in (axten.load_safetensors, axten.map_safetensors):
            self.assertTrue(all_contents(load(path.parent)) == expected)


class DLPack(unittest.TestCase):
    """Both sides see the same values at the same address."""

    def test_numpy(self) -> None:
        """Pass signed strides and the read-only flag."""
        for name, x in arrays():
            held = axten.Held(x)
            self.assertEqual(contents(held), contents(x), name)
            if x.size:
                self.assertEqual(held.address(), x.ctypes.data, name)
                self.assertEqual(held.is_read_only(), not x.flags.writeable, name)
            for back in (np.from_dlpack(held.give()), np.from_dlpack(Legacy(axten.Held(x).give()))):
                self.assertEqual(contents(back), contents(x), name)
                if x.size and x.flags.writeable:
                    self.assertEqual(back.ctypes.data, x.ctypes.data, name)

    def test_pytorch(self) -> None:
        """Pass every dtype in both structs."""
        for name, x in tensors():
            for held in (axten.Held(x), axten.Held(Legacy(x))):
                self.assertEqual(contents(held), contents(x), name)
                self.assertTrue(held.address() == x.data_ptr() or not x.numel(), name)
            for outgoing in (axten.Held(x).give(), Legacy(axten.Held(x).give())):
                back = torch.from_dlpack(outgoing)
                self.assertEqual(contents(back), contents(x), name)
                self.assertTrue(back.data_ptr() == x.data_ptr() or not x.numel(), name)

    def test_deleter(self) -> None:
        """Release the producer once, whether or not the capsule is taken."""
        x = np.ones(3)
        before = sys.getrefcount(x)
        for consume in (torch.from_dlpack, lambda outgoing: outgoing.__dlpack__()):
            last = consume(axten.Held(x).give())
            self.assertEqual(sys.getrefcount(x), before + 1)
            del last
            self.assertEqual(sys.getrefcount(x), before)

    def test_guide(self) -> None:
        """Run the guide's Python."""
        guide = (Path(__file__).parents[2] / "docs/interop.md").read_text()
        [code] = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
        exec(code, {})


if __name__ == "__main__":
    unittest.main()
