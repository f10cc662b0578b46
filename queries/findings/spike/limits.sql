CREATE MACRO _spike_limits() AS {
    'least_bytes': 4 << 20,  -- less is not worth a change
    'brief_events': 24,  -- the length of one composite op
    'least_steps': 4,  -- fewer do not show what is usual
    'unusual_ratio': 1.4,  -- batches differ by less
    'other_phases_share': 0.95,  -- if another phase comes closer, the optimizer's fix saves nothing
    'foreach_share': 0.1,  -- of the peak; foreach has a fix that costs little
    'optimizer_share': 0.25,  -- any other optimizer has none
    'brief_parts': 3,  -- every deep model has short-lived tensors, so they must be this part of the peak
    'brief_bytes': 128 << 20,  -- and less than this is not worth rewriting an expression for
    'block_ratio': 2,  -- and one must stand out from the next largest block
    'line_ratio': 8,  -- or a line's together
    'named_parts': 5  -- a known cause needs a smaller part
};
CREATE MACRO _is_cast(op) AS op IN ('aten::to', 'aten::_to_copy', 'aten::type_as')
