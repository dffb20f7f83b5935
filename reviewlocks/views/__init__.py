from .own_page import guarded

__all__ = ["guarded"]
