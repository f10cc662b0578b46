CREATE MACRO _gradient_limits() AS {
    'least_bytes': 4 << 20,  -- less is not worth a change
    'peak_parts': 20  -- nor is a smaller part of the peak
}
