def page_count(items, per_page):
    """How many pages it takes to show this many items."""
    return max(1, items // per_page)
