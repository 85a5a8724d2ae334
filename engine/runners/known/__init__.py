"""One module for each test runner, and what only they use. `../table.py` lists them."""
