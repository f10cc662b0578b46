CREATE MACRO _eval_limits() AS {
    'rise': 1.2  -- times the peak of the steps before; less can be a longer batch
}
