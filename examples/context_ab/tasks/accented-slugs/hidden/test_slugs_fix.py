import unittest

from slugs import slug


class SlugFix(unittest.TestCase):
    def test_the_reported_title(self):
        assert slug("Crème brûlée") == "creme-brulee"

    def test_other_accents(self):
        assert slug("Jalapeño Ångström") == "jalapeno-angstrom"
