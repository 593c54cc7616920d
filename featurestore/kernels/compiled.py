"""Compiles kernels with Numba, and keeps them on disk for as long as no source changes."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit` with these options, without the interpreter's lock, and cached if a folder allows.

    A kernel may use code and constants from anywhere under its own folder or this one.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        kernel: Any = njit(nogil=True, **options)(function)
        # Numba raises this when it can write to none of its folders.
        with suppress(RuntimeError):
            kernel._cache = _KernelCache(function)
        return kernel

    return decorate


class _KernelCache(FunctionCache):
    """Numba's own cache watches a kernel's file, but not the helpers that are compiled into it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._source = Path(inspect.getfile(function))
        self._folders = Path(__file__).parent, self._source.parent
        self._key = "".join(map(_hash_at_import, self._folders))
        # The key is in the files' names, since Numba writes an index before the code that it
        # lists, and another process would meanwhile find the old code under that name.
        name = f"{self._impl.filename_base}.{self._key}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._key)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports its whole compiler, and SciPy's BLAS, in 0.3 s. Compiled
        # code needs only the runtime, and the symbols that `hashing` registers.
        import_module("numba.cpython.hashing")
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            # A process that runs through an upgrade may hold a mixture of old and new sources.
            if self._key == "".join(map(_hash, self._folders)):
                super().save_overload(sig, data)
                for file in Path(self.cache_path).glob(f"{self._source.stem}.*.nb[ic]"):
                    if self._key not in file.name:
                        file.unlink(missing_ok=True)


def _hash(folder: Path) -> str:
    sources = b"\0".join(file.read_bytes() for file in sorted(folder.rglob("[!.]*.py")))
    return hashlib.sha256(sources).hexdigest()[:10]


_hash_at_import = cache(_hash)
