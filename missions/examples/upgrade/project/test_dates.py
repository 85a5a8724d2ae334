import unittest

import billing
import mailer
import reports


class DatesTest(unittest.TestCase):
    def test_their_forms(self):
        dates = (billing.invoice_date(), reports.period(), mailer.copyright_year())
        assert [len(date) for date in dates] == [10, 7, 4]
