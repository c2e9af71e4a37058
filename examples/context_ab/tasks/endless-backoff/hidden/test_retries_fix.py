import unittest

from retries import delay


class DelayFix(unittest.TestCase):
    def test_below_the_limit(self):
        assert delay(6) == 32

    def test_at_the_limit(self):
        assert [delay(7), delay(30)] == [45, 45]
