"""What becomes of a set's copied events when its source changes."""

from tidemill._engine import Error, native
from tidemill.features.offline import Offline, described


def reads_events(stored: native.FeatureSet) -> bool:
    source = described(stored)["source"]
    return bool(source and source["kind"] != "kafka")


def leave_source(
    old: native.FeatureSet, new: native.FeatureSet, offline: Offline, event_store: str
) -> None:
    """Ends the old source's hold, and starts over if that chose no event."""
    before, after = described(old), described(new)
    was, now = before["source"], after["source"]
    if not reads_events(old) or was == now:
        return
    table = offline.table(old)
    if reads_events(new) and all(was[name] == now[name] for name in ("app", "channel")):
        kept = {*before["entities"], *before["features"]} & {*after["entities"], *after["features"]}
        if not table.bytes:
            lane = f"events/{was['app']}/{was['channel']}"
            offline.letters().add([], {f"{old.name}/{lane}": 0})
            table.add([], {lane: 0})
        elif (
            was["entity_type"] != now["entity_type"]
            or {*was["event_names"]} != {*now["event_names"]}
            or any(was["columns"].get(name) != now["columns"].get(name) for name in kept)
        ):
            raise Error(
                f"{old.name!r} has copied events by its old source, and each is copied only once; "
                "make a set with another name"
            )
    native.close_events(old, table.id, event_store)
