"""A fit as one netCDF file that holds data and no code. The format is described in the manual."""

from pmglm.storage.files import FORMAT, read, write, write_pooled

__all__ = ["FORMAT", "read", "write", "write_pooled"]
