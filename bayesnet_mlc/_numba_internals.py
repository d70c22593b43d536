"""All that touches Numba's private parts. If any of it fails, loops are simply compiled afresh.

Numba's own ``cache=True`` would serve stale code after a helper in another file has changed, and
passes over a read-only folder that holds the code, as an image's does.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import config

from bayesnet_mlc.errors import BayesNetError


def finish_importing() -> None:
    """Import the parts of Numba that it would otherwise import during the first call."""
    with suppress(ImportError, AttributeError):
        from numba.core import compiler_lock, registry

        with compiler_lock.global_compiler_lock:
            registry.cpu_target.target_context.refresh()


def keep_on_disk(dispatcher: Any, fingerprint: str) -> None:
    """Cache a function's machine code for as long as the fingerprint of its sources holds."""
    if folders := _folders(dispatcher.py_func, fingerprint):
        dispatcher._cache = _Cache(folders)


def writable_folder() -> str:
    """Name the folder under which compiled code is kept, or refuse if it would not be kept."""
    folders, stated = _folders(keep_on_disk, ""), config.CACHE_DIR
    if not (folders and folders[-1].is_writable) or (stated and len(folders) > 1):
        raise BayesNetError(
            f"{stated or 'The folder of the package'} cannot be written, so compiled code would "
            "not be kept there. Set NUMBA_CACHE_DIR to a folder that can."
        )
    return stated or os.path.dirname(folders[-1].cache_path)


class _Cache:
    """Reads from each folder in turn, and writes to the last."""

    def __init__(self, folders: list[Any]) -> None:
        self._folders = folders

    def __getattr__(self, name: str) -> Any:
        return getattr(self._folders[-1], name)

    def load_overload(self, *call: Any) -> Any:
        for folder in self._folders:
            with suppress(Exception):  # Unpickling a damaged file can raise anything.
                if (code := folder.load_overload(*call)) is not None:
                    return code
        return None

    def save_overload(self, *call: Any) -> None:
        if not (folder := self._folders[-1]).is_writable:
            return
        try:
            folder.save_overload(*call)
        except Exception:
            with suppress(Exception):
                folder.flush()  # This replaces a damaged index with an empty one.
                folder.save_overload(*call)


def _folders(function: Callable[..., Any], fingerprint: str) -> list[Any]:
    """Open Numba's folders (NUMBA_CACHE_DIR, the package's, the user's) until one is writable."""
    folders = []
    with suppress(ImportError, AttributeError, TypeError):  # Another release may differ inside.
        from numba.core import caching

        for locator in caching.CacheImpl._locator_classes[:3]:
            with suppress(RuntimeError):  # NUMBA_CACHE_DIR is not set, or there is no source file.
                folders.append(_folder(caching, locator, function, fingerprint))
                if folders[-1].is_writable:
                    break
    return folders


def _folder(caching: Any, locator: Any, function: Callable[..., Any], fingerprint: str) -> Any:
    class Locator(locator):
        def ensure_cache_path(self) -> None:
            pass  # A folder that cannot be written is still read.

        def get_source_stamp(self) -> int:
            return 0  # The fingerprint covers the source, whose time is lost in an image.

    class Files(caching.CompileResultCacheImpl):
        _locator_classes = (Locator,)

    class Folder(caching.FunctionCache):
        _impl_class, is_writable = Files, False

        def _index_key(self, *call: Any) -> tuple[Any, ...]:
            return *super()._index_key(*call), fingerprint

    folder = Folder(function)
    with suppress(OSError):
        locator.ensure_cache_path(folder._impl.locator)
        folder.is_writable = True
    return folder
