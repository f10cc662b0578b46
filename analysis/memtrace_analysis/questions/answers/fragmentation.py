def what_pins_the_cache(inquiry):
    return []
