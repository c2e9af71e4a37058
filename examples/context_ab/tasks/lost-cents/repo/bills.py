def split(cents, people):
    """Each person's share of a bill."""
    return [cents // people] * people
