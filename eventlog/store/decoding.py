"""From the JSON in a row of the log to the data of an event.

Three events hold a record of a protocol, whose type only that protocol knows. Their JSON is read twice:
once skipping all but the record's `protocol` tag, and once with a decoder made for that protocol.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import msgspec

from ..events import TYPES, Briefed, Data, Judged, Observed
from ..registry import scorer_of

_RECORD_FIELDS: dict[type[Data], str] = {Briefed: "briefing", Observed: "observation", Judged: "judgement"}
"""The field that holds the record. A scorer names the record's type in an attribute of the same name."""


class _Tag(msgspec.Struct):
    protocol: str


@cache
def _holder(field: str, record_type: type) -> msgspec.json.Decoder:
    """A decoder for an object that holds one record in `field`."""
    return msgspec.json.Decoder(msgspec.defstruct("Holder", [(field, record_type)]))


def _decode_record(event_type: Callable[..., Data], field: str, stored: str) -> Data:
    tag = getattr(_holder(field, _Tag).decode(stored), field)
    record_type = getattr(scorer_of(tag.protocol), field)
    return event_type(getattr(_holder(field, record_type).decode(stored), field))


def _decoder(event_type: type[Data]) -> Callable[[str], Data]:
    if event_type in _RECORD_FIELDS:
        return partial(_decode_record, event_type, _RECORD_FIELDS[event_type])
    return msgspec.json.Decoder(event_type).decode


DECODERS = {(name, event_type.version): _decoder(event_type) for name, event_type in TYPES.items()}
"""By type and version."""
