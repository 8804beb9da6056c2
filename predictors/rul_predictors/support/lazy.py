"""Names that load on first use, so that importing a package does not import torch."""

from collections.abc import Callable
from importlib import import_module


def lazy_names(package: str, **modules: str) -> tuple[list[str], Callable[[str], object]]:
    """Make a package import each of its names when that name is first used.

    Args:
        package: The package's `__name__`.
        **modules: For each name, the module that defines it, relative to the package.

    Returns:
        The package's `__all__` and `__getattr__`.
    """

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{modules[name]}")
        return getattr(module, name)

    return list(modules), find
