import clock


def period():
    return clock.now().strftime("%Y-%m")
