// Running sums along the middle dimension of a dense `[outer, len, inner]` tensor, a thread for
// each chunk. No group waits for another: `totals` sums the chunks, the same two steps scan those
// sums, and `sums` starts each chunk from the sum of those before it.

struct Parameters {
    threads: u32,
    len: u32,
    inner: u32,
    chunk: u32,
    chunks: u32,
    offset: u32,
    dtype: u32,
}

@group(0) @binding(1) var<storage> elements: array<u32>;
@group(0) @binding(2) var<storage> scanned_totals: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;

// The first element of a thread's chunk, and the end of it.
fn chunk_of(index: u32) -> vec2<u32> {
    let line = index / p.inner;
    let position = line % p.chunks * p.chunk;
    let start = (line / p.chunks * p.len + position) * p.inner + index % p.inner;
    return vec2(start, start + min(p.chunk, p.len - position) * p.inner);
}

fn fetch(index: u32) -> Number {
    let at = words(p.offset + index, p.dtype);
    return decode(Stored(elements[at.x], elements[at.y]), p.dtype);
}

fn put(index: u32, value: Number) {
    let at = words(index, p.dtype);
    let stored = encode(value, p.dtype);
    results[at.x] = stored.x;
    results[at.y] = stored.y;
}

@compute @workgroup_size(GROUP)
fn totals(thread: Thread) {
    let index = thread_index(thread);
    if index >= p.threads {
        return;
    }
    let chunk = chunk_of(index);
    var sum = Number();
    for (var at = chunk.x; at < chunk.y; at += p.inner) {
        sum = add(sum, fetch(at));
    }
    put(index, sum);
}

@compute @workgroup_size(GROUP)
fn sums(thread: Thread) {
    let index = thread_index(thread);
    if index >= p.threads {
        return;
    }
    var sum = Number();
    if index / p.inner % p.chunks != 0u {
        let before = words(index - p.inner, p.dtype);
        sum = decode(Stored(scanned_totals[before.x], scanned_totals[before.y]), p.dtype);
    }
    let chunk = chunk_of(index);
    for (var at = chunk.x; at < chunk.y; at += p.inner) {
        sum = add(sum, fetch(at));
        put(at, sum);
    }
}
