// Small steps of finding the distinct rows of a row-major matrix. Each has a thread for each result.

struct Parameters {
    encoding: Encoding,
    threads: u32,
    // The size of the matrix.
    rows: u32,
    columns: u32,
    // The bits of a key.
    bits: u32,
    has_order: u32,
}

// The row at each place, unless that is its own number.
@group(0) @binding(2) var<storage> order: array<u32>;

fn element_of(place: u32, column: u32) -> Element {
    var row = place;
    if p.has_order != 0u {
        row = order[place];
    }
    return element_at(row * p.columns + column);
}

@compute @workgroup_size(GROUP)
fn gather(thread: Thread) {
    let index = thread_index(thread);
    if index < p.threads {
        put_element(index, element_of(index / p.columns, index % p.columns));
    }
}

// Marks each element that differs from the one above it, as NaN always does.
@compute @workgroup_size(GROUP)
fn mark(thread: Thread) {
    let index = thread_index(thread);
    if index < p.threads {
        let place = index / p.columns;
        let element = element_of(place, index % p.columns);
        let above = element_of(max(place, 1u) - 1u, index % p.columns);
        results[index] = u32(is_nan(element) || any(key_of(element) != key_of(above)));
    }
}

// Joins the one-word keys of each two columns, with the left one high. The result takes two words if
// one is too few. A row of odd length has its last key twice.
@compute @workgroup_size(GROUP)
fn pair(thread: Thread) {
    let index = thread_index(thread);
    if index >= p.threads {
        return;
    }
    let pairs = (p.columns + 1u) / 2u;
    let column = index % pairs * 2u;
    let left = key_of(element_of(index / pairs, column)).x;
    let right = key_of(element_of(index / pairs, min(column + 1u, p.columns - 1u))).x;
    // A shift by 32 would be one by 0.
    let low = ((left << 1u) << (p.bits - 1u)) | right;
    if p.bits <= 16u {
        results[index] = low;
    } else {
        results[2u * index] = low;
        results[2u * index + 1u] = left >> (32u - p.bits);
    }
}

// Each run's length. The elements are the places at which the runs start, and the last ends at `rows`.
@compute @workgroup_size(GROUP)
fn lengths(thread: Thread) {
    let run = thread_index(thread);
    if run < p.threads {
        let next = elements[min(run + 1u, p.threads - 1u)];
        results[run] = select(next, p.rows, run + 1u == p.threads) - elements[run];
    }
}
