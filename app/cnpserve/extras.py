"""Optional dependencies, and what to say when one is missing."""

from importlib.util import find_spec

from cnpserve.errors import CnpError

_MODULES = {
    "excel": ["openpyxl"],
    "geo": ["shapely", "rasterio", "pyproj"],
    "parquet": ["pyarrow"],
    "plot": ["matplotlib"],
    "sklearn": ["sklearn"],
    "train": ["torch", "onnx", "safetensors"],
}
_PACKAGES = {"sklearn": "scikit-learn"}


def require_extra(extra: str, purpose: str) -> None:
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        raise CnpError(
            f"{purpose} needs the extra `{extra}`. Install cnpserve[{extra}], or: "
            f"pip install {' '.join(_PACKAGES.get(module, module) for module in missing)}",
            "missing_extra",
        )
