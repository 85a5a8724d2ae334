import clock


def copyright_year():
    return clock.now().strftime("%Y")
