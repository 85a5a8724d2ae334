import unittest

from paging import page_count


class PageCountTest(unittest.TestCase):
    def test_full_pages(self):
        assert page_count(20, 10) == 2
