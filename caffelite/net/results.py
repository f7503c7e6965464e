"""What a partial pass returns: a dict of views that are made when a script first looks into it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from caffelite.core.blob import Blob
from caffelite.core.storage import Array

# Those of dict that give or compare values, or change them. With `__iter__` among them, Python
# also stops copying values behind a subclass's back, as in `dict(results)` and `**results`.
_METHODS = """
    __getitem__ __iter__ __eq__ __ne__ __repr__ __or__ __ror__ __ior__ __setitem__ __delitem__
    clear copy get items pop popitem setdefault update values
"""


def views_of(blobs: Sequence[tuple[str, Blob]]) -> dict[str, Array]:
    """A view is in Caffe's layout, and counts as a write. So it costs a conversion, and the next
    layer another. A script that runs layer by layer seldom looks, and should not pay for those.
    """
    for _, blob in blobs:
        if blob.data_storage.is_only_channels_last:
            results = Results({name: (b.data_storage.promise(), b.shape) for name, b in blobs})
            results._has_views = False
            return results
    return {name: blob.data for name, blob in blobs}


class Results(dict[str, Any]):
    """A view is live, so one that is made late shows what one made at once would show by then."""

    __slots__ = ("_has_views",)

    _has_views: bool

    def _make_views(self) -> None:
        if not self._has_views:
            owed = dict.items(self)
            dict.update(self, {name: each.storage.lend(shape) for name, (each, shape) in owed})
            self._has_views = True

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


def _after_making_views(method: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(self: Results, *args: Any, **named: Any) -> Any:
        for each in (self, *args):
            if isinstance(each, Results):
                each._make_views()
        return method(self, *args, **named)

    return wrapper


for _name in _METHODS.split():
    setattr(Results, _name, _after_making_views(getattr(dict, _name)))
