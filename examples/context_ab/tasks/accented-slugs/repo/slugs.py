import re


def slug(title):
    """The part of a product's address that comes from its title."""
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
