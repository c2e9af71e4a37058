import unittest

from paging import page_count


class PageCountFix(unittest.TestCase):
    def test_a_part_of_a_page(self):
        assert page_count(21, 10) == 3

    def test_nearly_full(self):
        assert page_count(29, 10) == 3
