"""Which tree holds a state? Answered at a cost that does not grow with the forest's depth.

Following pointers is fastest while trees are shallow. Near gamma = 1 they can be as deep as the MDP is large, so
each sweep has a limited credit of steps, after which it asks a link-cut tree (Sleator and Tarjan 1985), at
O(log S) a question. The answers are the same either way.
"""

from irlx.arrays import Ints
from irlx.compiled.jit import inline, kernel
from irlx.methods.forest.layout import ROOT, Pointers

# Rows of `links`. Each path of the forest is a splay tree, ordered from the root's end on the left.
LEFT, RIGHT, UP = range(3)
NONE = ROOT


@inline
def _is_top(links: Ints, x: int) -> bool:
    up = links[UP, x]
    return up == NONE or (links[LEFT, up] != x and links[RIGHT, up] != x)


@kernel
def _rotate(links: Ints, x: int) -> None:
    up = links[UP, x]
    above, side = links[UP, up], int(links[RIGHT, up] == x)
    if not _is_top(links, up):
        links[int(links[RIGHT, above] == up), above] = x
    moved = links[1 - side, x]
    if moved != NONE:
        links[UP, moved] = up
    links[side, up], links[1 - side, x] = moved, up
    links[UP, up], links[UP, x] = x, above


@kernel
def _splay(links: Ints, x: int) -> None:
    while not _is_top(links, x):
        up = links[UP, x]
        if not _is_top(links, up):
            straight = (links[RIGHT, up] == x) == (links[RIGHT, links[UP, up]] == up)
            _rotate(links, up if straight else x)
        _rotate(links, x)


@kernel
def _expose(links: Ints, x: int) -> None:
    """Make one splay tree of the path from the root to x, topped by x."""
    below, at = NONE, x
    while at != NONE:
        _splay(links, at)
        links[RIGHT, at] = below
        below, at = at, links[UP, at]
    _splay(links, x)


@kernel
def _ask_links(links: Ints, start: int, s: int) -> bool:
    _expose(links, start)
    _splay(links, s)
    return not _is_top(links, start)  # only an ancestor shares start's splay tree, and displaces it


@inline
def leads_to(forest: Pointers, start: int, s: int) -> bool:
    """Whether following pointers from `start`, which may be ROOT, passes `s`."""
    if start == ROOT or start == s:  # noqa: SIM109 (a tuple needs one type)
        return start == s
    if forest.credit[0] < 0:
        return _ask_links(forest.links, start, s)
    steps = 0
    while start != ROOT and start != s:
        start = forest.parent[start]
        steps += 1
    forest.credit[0] -= steps
    if forest.credit[0] < 0:
        for x in range(forest.parent.size):
            forest.links[LEFT, x] = forest.links[RIGHT, x] = NONE
            forest.links[UP, x] = forest.parent[x]
    return start == s


@kernel
def _relink(links: Ints, s: int, parent: int) -> None:
    _expose(links, s)
    if links[LEFT, s] != NONE:
        links[UP, links[LEFT, s]] = NONE
    if parent != ROOT:
        _expose(links, parent)
    links[LEFT, s], links[UP, s] = NONE, parent


@inline
def set_parent(forest: Pointers, s: int, parent: int) -> None:
    forest.parent[s] = parent
    if forest.credit[0] < 0:
        _relink(forest.links, s, parent)
