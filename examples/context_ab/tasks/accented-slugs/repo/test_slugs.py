import unittest

from slugs import slug


class Slug(unittest.TestCase):
    def test_punctuation(self):
        assert slug(" Tea, green! ") == "tea-green"
