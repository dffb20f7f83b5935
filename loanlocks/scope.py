"""The locks whose `with` blocks enclose the running code, in this thread or task."""

from collections.abc import Container
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .ownership import Grant


class Block(NamedTuple):
    grant: "Grant"
    keys: Container[str]


_blocks: ContextVar[tuple[Block, ...]] = ContextVar("loanlocks", default=())


def blocks() -> tuple[Block, ...]:
    """Outermost first."""
    return _blocks.get()


def enter(grant: "Grant", keys: Container[str]) -> Block:
    block = Block(grant, keys)
    _blocks.set((*blocks(), block))
    return block


def leave(block: Block) -> None:
    _blocks.set(tuple(other for other in blocks() if other is not block))
