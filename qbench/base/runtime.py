"""JAX's device and its cache of compiled code. Importing this module imports JAX."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import jax

from qbench.base.disk import cache_folder
from qbench.base.notices import missing_device


@cache
def keep_compiled_code() -> None:
    """Cache compiled programs on disk, unless the user has set up JAX's cache already."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with suppress(OSError):  # a read-only home only costs compile time
        folder = cache_folder("compiled")
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@contextmanager
def default_numerics() -> Iterator[None]:
    """JAX's default types and broadcasting, whatever the user has set for code of their own.

    As a decorator it goes outside `jax.jit`, which decides the arguments' types on the way in.
    """
    with (
        jax.enable_x64(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


def precise_jit(
    function: Callable[..., object], static: tuple[int, ...] = ()
) -> Callable[..., jax.Array]:
    """`jax.jit` with full float32 products. By default a GPU keeps 11 bits of each factor, a TPU 8.

    Whatever turns rows into shares is compiled with this. Networks train at the default.
    """

    @wraps(function)
    def precise(*arguments: object) -> object:
        keep_compiled_code()
        with jax.default_matmul_precision("highest"):
            return function(*arguments)

    return default_numerics()(jax.jit(precise, static_argnums=static))


def using_device(platform: str | None) -> AbstractContextManager[Any]:
    """Compute on the first device of `platform`, or on JAX's own choice."""
    if platform is None:
        return nullcontext()
    try:
        return jax.default_device(jax.devices(platform)[0])
    except RuntimeError:
        raise missing_device(platform) from None


def _device() -> Any:
    chosen = jax.config.values["jax_default_device"]  # a device, the name of a platform, or None
    return chosen if isinstance(chosen, jax.Device) else jax.devices(chosen)[0]


def platform() -> str:
    return str(_device().platform)


def multiplies_bfloat16() -> bool:
    """Whether the device is known to have instructions for it."""
    flags = Path("/proc/cpuinfo")
    return platform() != "cpu" or (flags.exists() and "avx512_bf16" in flags.read_text())


def device_name() -> str:
    return "cpu" if platform() == "cpu" else f"{platform()}: {_device().device_kind}"
