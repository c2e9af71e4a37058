import unittest

from bills import split


class SplitFix(unittest.TestCase):
    def test_one_spare_cent(self):
        assert split(100, 3) == [34, 33, 33]

    def test_several_spare_cents(self):
        assert split(7, 4) == [2, 2, 2, 1]
