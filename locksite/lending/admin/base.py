from typing import Any

from reviewlocks.admin import CappedCountMixin


class BookAdmin(CappedCountMixin):
    """Only trades change the book."""

    def has_add_permission(self, request: Any) -> bool:
        return False

    def has_change_permission(self, request: Any, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: Any, obj: Any = None) -> bool:
        return False

    def has_trade_permission(self, request: Any) -> bool:
        return request.user.has_perm("lending.trade")
