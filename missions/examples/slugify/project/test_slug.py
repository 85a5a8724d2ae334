import unittest

from slug import slugify


class SlugifyTest(unittest.TestCase):
    def test_words_are_joined(self):
        assert slugify("Hello,  World!") == "hello-world"

    def test_accents_keep_their_letter(self):
        assert slugify("Café crème") == "cafe-creme"
