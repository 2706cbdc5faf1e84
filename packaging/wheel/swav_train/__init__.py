"""`load` gives any model of swav-train as a torch.nn.Module, with its preprocessing."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .loading import load

__all__ = ["load"]


def __getattr__(name: str) -> Any:
    """The launcher is in this package too, and must not wait for torch to be imported."""
    if name != "load":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .loading import load

    return load
