"""Loads the C++ engine without importing pyarrow, which takes longer than a small job."""

import atexit
import ctypes
import glob
import importlib

from tidemill._launcher import folder_of, openvino_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tidemill import _native as native
else:
    for _library in ("arrow", "arrow_compute", "arrow_s3", "parquet"):
        _found = glob.glob(f"{glob.escape(folder_of('pyarrow'))}/lib{_library}.so.26??")
        if not _found:
            raise ImportError("Tidemill needs pyarrow 26: pip install 'pyarrow==26.*'")
        ctypes.CDLL(_found[0])
    native = importlib.import_module("tidemill._native")

native.locate_dense_runtime(folder_of("tidemill._native"), openvino_folder())
atexit.register(native.close_object_stores)

Error = native.Error

__all__ = ["Error", "native"]
