import clock


def invoice_date():
    return clock.now().strftime("%Y-%m-%d")
