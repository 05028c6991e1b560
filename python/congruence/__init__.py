"""Judge a kernel or a ported model against its reference, and against truth.

congruence.assert_close(actual, expected)
congruence.compare(my_kernel, reference_fn, [q, k, v], backward=True)
congruence.bisect(reference_model, ported_model, inputs)
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

# A collector gives its workers this file, `_worker.py` and `_libraries.py`. The rest is the installed package's.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = ["ModelReport", "Report", "assert_close", "bisect", "compare", "serve"]

if TYPE_CHECKING:
    from ._bisect import bisect
    from ._closeness import assert_close
    from ._compare import compare
    from ._model_report import ModelReport
    from ._report import Report
    from ._worker import serve
else:
    # Nothing is imported until it is used, since only `bisect` needs PyTorch and `serve` needs no NumPy.
    _HOMES = {
        "ModelReport": "._model_report",
        "Report": "._report",
        "assert_close": "._closeness",
        "bisect": "._bisect",
        "compare": "._compare",
        "serve": "._worker",
    }

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
