-- One row per process and call site. A call site is one combination of stack, op, module and phase, so one source line
-- can have many. A call site in the backward pass has the stack and module of its forward op.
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
    site_id,  -- identifies the call site within its process
    op,  -- the outermost operator, such as aten::linear
    phase,  -- forward, backward, optimizer or other
    module,  -- the module's path in the model. The root is named by its class; two models with the same paths, by their variables
    module_class,  -- the class of `module`
    backward_node,  -- the autograd node that was running
    builds_graph,  -- true if the op was recorded for autograd
    collective,  -- the collective that it runs inside, such as all_reduce
    region,  -- the enclosing torch_memtrace.region; nested ones are joined by /
    shapes,  -- the shapes of the op's inputs, if TORCH_MEMTRACE_SHAPES was set
    file,  -- the file of the user's code: of the innermost frame outside torch and other installed packages
    line,  -- the line in `file`
    function,  -- the function of that frame
    call,  -- the torch function that this line called, such as Adam.step, or else the op
    origin,  -- the innermost torch feature on the stack, such as torch.load, ddp, fsdp or data_parallel.gather
    library_file,  -- the file of the innermost frame in an installed package other than torch, if the user's line called one
    library_line,  -- the line in `library_file`
    library_function,  -- the function of that frame
    caller_rank,  -- the rank whose RPC request was being served
    caller_file,  -- the file in which that RPC request was made
    caller_line,  -- the line on which that RPC request was made
    category,  -- the category of its blocks, unless the recorder labelled them otherwise
    stack_id,  -- the same for equal stacks, across processes too
    coalesce(stack, []) AS stack,  -- every frame, innermost first
    innermost_file,  -- the file of the innermost frame outside the user's code, which can be in torch
    innermost_line,  -- the line in `innermost_file`
    innermost_function  -- the function of that frame
FROM _sites
LEFT JOIN stacks USING (stack_id)
