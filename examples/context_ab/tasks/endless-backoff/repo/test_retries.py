import unittest

from retries import delay


class Delay(unittest.TestCase):
    def test_doubling(self):
        assert [delay(attempt) for attempt in (1, 2, 3)] == [1, 2, 4]
