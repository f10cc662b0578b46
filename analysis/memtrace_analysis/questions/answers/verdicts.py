def sections(inquiry, *kinds, whole_job=False):
    return []
