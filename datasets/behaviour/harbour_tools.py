"""Tools for the subagents and hitl suites. They change nothing."""


def high_tide(harbour: str) -> str:
    """Gives the time of today's high tide at a harbour."""
    return {"skarvik": "14:52", "port ellery": "09:17"}.get(harbour.strip().lower(), "Error: there is no such harbour")


def book_berth(boat: str, nights: int) -> str:
    """Books a berth for a boat, and gives the booking's reference."""
    return f"Booked {nights} nights for {boat}. The reference is BERTH-{7300 + nights}."
