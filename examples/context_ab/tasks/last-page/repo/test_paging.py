import unittest

from paging import page_count


class PageCount(unittest.TestCase):
    def test_full_pages(self):
        assert page_count(20, 10) == 2

    def test_no_items(self):
        assert page_count(0, 10) == 1
