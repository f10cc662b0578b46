CREATE MACRO _shm_limits() AS {
    'full_share': 0.75,  -- one more batch for each worker can fill the rest
    'own_parts': 4  -- with a smaller part risen or mapped by the job, it is someone else's
}
