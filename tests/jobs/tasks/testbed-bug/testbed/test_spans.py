import unittest

from spans import merge


class Merge(unittest.TestCase):
    def test_overlapping(self):
        self.assertEqual(merge([(4, 6), (1, 5), (8, 9)]), [(1, 6), (8, 9)])
