import unittest

from bills import split


class Split(unittest.TestCase):
    def test_even(self):
        assert split(90, 3) == [30, 30, 30]
