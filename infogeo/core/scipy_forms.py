"""The forms that a SciPy distribution takes: unfrozen, frozen, and the newer random variables."""

from typing import Any

import numpy as np


def scipy_classes(value: Any) -> set[str]:
    """Name the classes of scipy.stats that a value is an instance of. Few of them are public."""
    return {c.__name__ for c in type(value).__mro__ if c.__module__.startswith("scipy.stats")}


def frozen(distribution: Any, name: str) -> Any:
    """Freeze a distribution that takes no shape parameters, such as a histogram."""
    if "rv_generic" not in scipy_classes(distribution):
        return distribution
    if distribution.numargs:
        raise TypeError(
            f"{name} must be frozen: call scipy.stats.{distribution.name} with its parameters; "
            f"ig.ScipyModel(scipy.stats.{distribution.name}) makes a model of the whole family"
        )
    return distribution()


def unpacked(distribution: Any) -> tuple[Any, dict[str, Any]]:
    """Give the family of a law of one number, such as stats.gamma, and all its arguments.

    The family is None where the distribution is not just one of those, shifted and scaled.
    """
    from scipy import stats

    kind, place = type(distribution).__name__, {"loc": 0.0, "scale": 1.0}
    if "rv_frozen" in scipy_classes(distribution):
        family = distribution.dist
        names = [*(family.shapes or "").replace(",", " ").split(), *place]
        return family, place | dict(zip(names, distribution.args, strict=False)) | distribution.kwds
    if not type(distribution).__module__.startswith("scipy.stats"):
        return None, {}  # a subclass may be anything
    if kind in ("Normal", "StandardNormal"):
        return stats.norm, {"loc": distribution.mu, "scale": distribution.sigma}
    if kind == "Binomial":
        return stats.binom, place | {"n": distribution.n, "p": distribution.p}
    if kind == "ShiftedScaledDistribution":
        family, arguments = unpacked(distribution._dist)
        loc, scale = distribution.loc, distribution.scale
        if family is stats.norm or (family is not None and np.all(scale > 0)):
            moved = {
                "loc": loc + scale * arguments["loc"],
                "scale": abs(scale) * arguments["scale"],
            }
            return family, arguments | moved
    if kind == "CustomDistribution":  # from make_distribution, which borrows the family's methods
        method = getattr(distribution, "_pmf_formula", None)
        for bound in (distribution._pdf_formula, method):
            if "rv_generic" in scipy_classes(family := getattr(bound, "__self__", None)):
                return family, place | distribution._parameters
    return None, {}


def as_random_variable(distribution: Any) -> Any:
    """Turn a frozen distribution into one of the newer classes."""
    from scipy import stats

    if scipy_classes(distribution) & {"ContinuousDistribution", "DiscreteDistribution"}:
        return distribution
    family, arguments = unpacked(distribution)
    if family is None or family.name == "vonmises" or hasattr(family, "xk"):
        raise ValueError("SciPy has this distribution only as a frozen one")
    loc, scale = arguments.pop("loc"), arguments.pop("scale")
    if family.name == "norm":
        return stats.Normal(mu=loc, sigma=scale)
    variable = stats.make_distribution(family)(**arguments)
    is_standard = np.isscalar(scale) and scale == 1 and not np.any(loc)
    return variable if is_standard else variable * scale + loc
