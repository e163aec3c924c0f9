// One level of a reduction's tree: each row of `len` elements becomes `parts` partial results.
// Part `i` takes elements `i`, `i + parts` and so on, so that neighbouring threads read neighbours.

struct Parameters {
    // The kept axes, then the reduced ones.
    axes: Axes,
    kept_rank: u32,
    rank: u32,
    rows: u32,
    len: u32,
    parts: u32,
    // Whether the rows, and not the parts, are neighbours in memory.
    rows_adjacent: u32,
    offset: u32,
    dtype: u32,
    // Whether an earlier level has left `positions`.
    has_positions: u32,
}

@group(0) @binding(1) var<storage> elements: array<u32>;
@group(0) @binding(2) var<storage> positions: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;
@group(0) @binding(6) var<storage, read_write> result_positions: array<u32>;

struct Partial {
    value: Number,
    // Where in its row the value was found.
    position: u32,
}

// `b` if it is the better, where NaN is best and the earlier of two equals wins.
fn choose(a: Partial, b: Partial, is_better: bool) -> Partial {
    let tied = equal(a.value, b.value) || (is_nan(a.value) && is_nan(b.value));
    if select(is_better || is_nan(b.value), b.position < a.position, tied) {
        return b;
    }
    return a;
}

fn fetch(start: u32, position: u32) -> Partial {
    let offset = start + locate(position, p.kept_rank, p.rank).x;
    let at = words(offset, p.dtype);
    var partial = Partial(decode(Stored(elements[at.x], elements[at.y]), p.dtype), position);
    if SELECTS && p.has_positions != 0u {
        partial.position = positions[offset];
    }
    return partial;
}

@compute @workgroup_size(GROUP)
fn reduce(thread: Thread) {
    let index = thread_index(thread);
    if index >= p.rows * p.parts {
        return;
    }
    let row = select(index / p.parts, index % p.rows, p.rows_adjacent != 0u);
    let part = select(index % p.parts, index / p.rows, p.rows_adjacent != 0u);
    let start = p.offset + locate(row, 0u, p.kept_rank).x;
    var partial = fetch(start, part);
    for (var position = part + p.parts; position < p.len; position += p.parts) {
        partial = combine(partial, fetch(start, position));
    }
    let at = words(index, p.dtype);
    let stored = encode(partial.value, p.dtype);
    results[at.x] = stored.x;
    results[at.y] = stored.y;
    if SELECTS {
        result_positions[index] = partial.position;
    }
}
