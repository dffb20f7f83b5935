from . import book, runs  # noqa: F401 (importing them registers their pages)
