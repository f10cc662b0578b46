CREATE MACRO _near_limits() AS {
    'share': 0.9  -- of what the process can have; a slightly longer batch fails from here
}
