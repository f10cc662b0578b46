-- One row per process and site. A site is what is constant about a call: its stack, op, module and phase.
-- A backward site has the stack and module of its forward op.
CREATE VIEW sites AS
WITH stacks AS (
    SELECT
        stack_id,
        list({'file': file, 'line': line, 'function': function, 'is_user': is_user} ORDER BY depth) AS stack
    FROM _stack_frames
    GROUP BY stack_id
)
SELECT
    process_id,
    site_id,  -- identifies the site within its process
    op,  -- the outermost operator, such as aten::linear
    phase,  -- forward, backward, optimizer or other
    module,  -- path in the model. The root goes by its class name; two models with the same paths, by their variables
    module_class,  -- that module's class
    backward_node,  -- the autograd node that was running
    builds_graph,  -- the op was recorded for autograd
    collective,  -- op of the enclosing collective
    region,  -- the enclosing torch_memtrace.region; nested ones are joined by /
    shapes,  -- the op's inputs, with TORCH_MEMTRACE_SHAPES
    file,  -- of the innermost frame outside torch and other installed packages
    line,  -- line in that file
    function,  -- function of that frame
    call,  -- the torch function that this line called, such as Adam.step, or else the op
    origin,  -- the innermost torch facility on the stack, such as torch.load, ddp, fsdp or data_parallel.gather
    library_file,  -- of the innermost frame in an installed package, which can be torch
    library_line,  -- line in that file
    library_function,  -- function of that frame
    caller_rank,  -- the rank whose RPC request was being served
    caller_file,  -- where that request was made
    caller_line,  -- and on which line
    category,  -- what its blocks count as unless they are labelled otherwise
    stack_id,  -- equal for equal stacks, across processes too
    coalesce(stack, []) AS stack  -- every frame, innermost first
FROM _sites
LEFT JOIN stacks USING (stack_id)
