// Runs of equal rows in a matrix of keys, which is read in `order` if there is one.

struct Parameters {
    threads: u32,
    rows: u32,
    columns: u32,
    // Words in a key.
    words: u32,
    has_order: u32,
    // Whether the greatest key, whose last word is `mask`, stands for NaN.
    has_nan: u32,
    mask: u32,
}

@group(0) @binding(1) var<storage> source: array<u32>;
@group(0) @binding(2) var<storage> order: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;
@group(0) @binding(6) var<storage, read_write> first_rows: array<u32>;

fn row_at(place: u32) -> u32 {
    if p.has_order != 0u {
        return order[place];
    }
    return place;
}

fn key_at(place: u32, column: u32) -> vec2<u32> {
    let at = (row_at(place) * p.columns + column) * p.words;
    return vec2(source[at], source[at + p.words - 1u]);
}

// Marks each key that differs from the one above it, as NaN always does.
@compute @workgroup_size(GROUP)
fn mark(thread: Thread) {
    let index = thread_index(thread);
    if index >= p.threads {
        return;
    }
    let place = index / p.columns;
    let key = key_at(place, index % p.columns);
    let above = key_at(max(place, 1u) - 1u, index % p.columns);
    let is_nan = p.has_nan != 0u && all(key == vec2(p.mask));
    results[index] = u32(place == 0u || is_nan || any(key != above));
}

// Here and in `starts`, `source` is the running sum of the marks: each place's run, from 1.
@compute @workgroup_size(GROUP)
fn inverse(thread: Thread) {
    let place = thread_index(thread);
    if place < p.threads {
        results[row_at(place)] = source[place] - 1u;
    }
}

// The place and the row at which each run starts.
@compute @workgroup_size(GROUP)
fn starts(thread: Thread) {
    let place = thread_index(thread);
    if place < p.threads && (place == 0u || source[place - 1u] != source[place]) {
        results[source[place] - 1u] = place;
        first_rows[source[place] - 1u] = row_at(place);
    }
}

// Each run's length, from the places in `source` at which the runs start.
@compute @workgroup_size(GROUP)
fn lengths(thread: Thread) {
    let run = thread_index(thread);
    if run < p.threads {
        let next = source[min(run + 1u, p.threads - 1u)];
        results[run] = select(next, p.rows, run + 1u == p.threads) - source[run];
    }
}
