"""One fit on data that is spread over a Dask cluster."""

from sksoftmargin.distributed._fit import fit_sharded

__all__ = ["fit_sharded"]
