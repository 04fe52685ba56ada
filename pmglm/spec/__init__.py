"""The frozen description of a model: its design, its family and every prior."""

from pmglm.spec.build import specify
from pmglm.spec.specification import Part, Spec

__all__ = ["Part", "Spec", "specify"]
