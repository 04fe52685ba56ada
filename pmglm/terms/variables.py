"""How parameters are named in `idata.posterior`, in the PyMC model and in tables."""

from dataclasses import dataclass

ROW = "obs"
"""The dimension of the rows."""


def safe(name: str) -> str:
    """The name without what PyMC and netCDF forbid in one. Labels and coordinates keep the text as it is."""
    return name.replace("/", "\N{DIVISION SIGN}").replace("::", ":_:").replace("\0", "")


@dataclass(frozen=True)
class Variable:
    """A variable of the posterior: a scalar, or a vector along `dim`."""

    label: str  # as the user's text has it
    labels: tuple[str, ...]  # one for each element
    dim: str | None = None
    coords: tuple[str, ...] = ()
    summarised: bool = True  # has rows in `Fit.summary`

    @property
    def name(self) -> str:
        """Its name in PyMC and in `idata`."""
        return safe(self.label)

    @classmethod
    def scalar(cls, label: str) -> "Variable":
        return cls(label, (label,))

    @classmethod
    def by_level(cls, name: str, dim: str, levels: tuple[str, ...]) -> "Variable":
        """A vector, too long for the summary, whose elements are labelled `name[level]`."""
        return cls(name, tuple(f"{name}[{level}]" for level in levels), safe(dim), levels, False)
