-- What each distinct stack says.
CREATE TABLE _stacks AS
WITH frames AS (
    SELECT *, coalesce(depth < min(if(is_user, depth, NULL)) OVER (PARTITION BY stack_id), true) AS inside_user
    FROM _stack_frames
    LEFT JOIN _torch_functions USING (file, function)
)
SELECT
    stack_id,
    arg_min_null(file, if(is_user, depth, NULL)) AS file,
    arg_min_null(line, if(is_user, depth, NULL)) AS line,
    arg_min_null(function, if(is_user, depth, NULL)) AS function,
    arg_min_null(file, if(is_user, NULL, depth)) AS library_file,
    arg_min_null(line, if(is_user, NULL, depth)) AS library_line,
    arg_min_null(function, if(is_user, NULL, depth)) AS library_function,
    arg_max(function, if(inside_user AND NOT is_wrapper, (is_public, depth), NULL)) AS call,
    arg_min(origin, depth) AS origin,
    list_sort(list_distinct(list(origin))) AS origins,
    arg_min(category, depth) AS category,
    coalesce(bool_or(is_ddp AND depth = 1), false) AS ends_in_ddp
FROM frames
GROUP BY stack_id
