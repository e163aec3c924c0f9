// Small steps of sorting, on matrices of words. Each has a thread for each word that it writes.

struct Parameters {
    threads: u32,
    // Words in a row.
    width: u32,
    // Where the rows of `source` start, and how far apart they are.
    offset: u32,
    stride: u32,
}

@group(0) @binding(1) var<storage> source: array<u32>;
@group(0) @binding(2) var<storage> indices: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;
@group(0) @binding(6) var<storage, read_write> columns: array<u32>;

// The rows of `source` that `indices` names.
@compute @workgroup_size(GROUP)
fn gather(thread: Thread) {
    let index = thread_index(thread);
    if index < p.threads {
        results[index] = source[p.offset + indices[index / p.width] * p.stride + index % p.width];
    }
}

// The row and the column of each flat position in `source`.
@compute @workgroup_size(GROUP)
fn unflatten(thread: Thread) {
    let index = thread_index(thread);
    if index < p.threads {
        results[index] = source[index] / p.width;
        columns[index] = source[index] % p.width;
    }
}

// Swaps neighbouring columns, so that each pair is a two-word key with the left one high. A row
// of odd length ends with a zero.
@compute @workgroup_size(GROUP)
fn pair(thread: Thread) {
    let index = thread_index(thread);
    if index < p.threads {
        let column = (index % p.width) ^ 1u;
        let at = index / p.width * p.stride + min(column, p.stride - 1u);
        results[index] = select(0u, source[at], column < p.stride);
    }
}
