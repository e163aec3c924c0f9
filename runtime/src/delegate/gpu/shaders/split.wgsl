// Splits each row of a tensor into parts, with a team for each. Its members take turns along the part,
// four loads at a time. `p.axes` has the axes that lead from row to row, then those along a row.

struct Split {
    kept_rank: u32,
    rank: u32,
    rows: u32,
    len: u32,
    // Elements in a part, and parts in a row.
    part: u32,
    parts: u32,
    offset: u32,
    dtype: u32,
}

@group(0) @binding(1) var<storage> elements: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;

// A team's work. One that is left over in its group takes the last row again, and must write nothing.
struct Task {
    row: u32,
    is_left_over: bool,
    part: u32,
    // The part's first position in the row, and its end.
    first: u32,
    end: u32,
}

// All the teams of a group have the same part. In a group that is left over, it is past the last.
fn task_of(thread: Thread) -> Task {
    let groups_of_part = (p.split.rows + teams_in_group() - 1u) >> firstTrailingBit(teams_in_group());
    let part = group_index(thread) / groups_of_part;
    let row = group_index(thread) % groups_of_part * teams_in_group() + seat_of(thread.lane).x;
    let first = part * p.split.part;
    return Task(min(row, p.split.rows - 1u), row >= p.split.rows, part, first, min(first + p.split.part, p.split.len));
}

// Where a part's own result lies, among those of all parts.
fn index_of(row: u32, part: u32) -> u32 {
    return select(row * p.split.parts + part, part * p.split.rows + row, p.teams.interleaved != 0u);
}

// A member's positions in four turns.
fn turns_from(first: u32) -> vec4<u32> {
    return first + (vec4(0u, 1u, 2u, 3u) << vec4(p.teams.levels));
}

fn stored_at(offset: u32) -> Stored {
    let at = words(offset, p.split.dtype);
    return Stored(elements[at.x], elements[at.y]);
}

fn element_at(offset: u32) -> Number {
    return decode(stored_at(offset), p.split.dtype);
}

fn elements_at(offsets: vec4<u32>) -> array<Number, 4> {
    // Decoding branches, so all four loads come before it.
    let a = stored_at(offsets.x);
    let b = stored_at(offsets.y);
    let c = stored_at(offsets.z);
    let d = stored_at(offsets.w);
    let dtype = p.split.dtype;
    return array(decode(a, dtype), decode(b, dtype), decode(c, dtype), decode(d, dtype));
}

fn put_result(index: u32, value: Number) {
    let at = words(index, p.result_dtype);
    let stored = encode(value, p.result_dtype);
    results[at.x] = stored.x;
    results[at.y] = stored.y;
}
