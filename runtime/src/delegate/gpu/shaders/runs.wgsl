// Runs of equal elements in a vector. It is cut into blocks, and a group takes one: `count` gives the
// runs that start in it, and `number` then numbers them from the counts of the earlier blocks.

struct Parameters {
    encoding: Encoding,
    len: u32,
    // Elements in a block, and their number.
    block: u32,
    blocks: u32,
    // Whether the elements are marks, which are set where a run starts. What is kept of a run is then
    // not its first element, but the item of that.
    is_marked: u32,
    // Whether a NaN differs from its neighbours.
    splits_nan: u32,
    has_order: u32,
    wants_inverse: u32,
    wants_starts: u32,
}

// The item at each place, unless that is its own number.
@group(0) @binding(2) var<storage> order: array<u32>;
@group(0) @binding(3) var<storage> counts: array<u32>;
// Each item's run; each run's first place; and the number of runs.
@group(0) @binding(6) var<storage, read_write> inverse: array<u32>;
@group(0) @binding(7) var<storage, read_write> starts: array<u32>;
@group(0) @binding(8) var<storage, read_write> total: u32;

// The neighbours that a lane takes at a time.
const PER_LANE: u32 = 4u;

struct Neighbours {
    elements: array<Element, PER_LANE>,
    // A bit for each of them at which a run starts.
    heads: u32,
}

fn neighbours_at(first: u32) -> Neighbours {
    var own: Neighbours;
    let before = element_at(clamp(first, 1u, p.len) - 1u);
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        own.elements[i] = element_at(min(first + i, p.len - 1u));
    }
    var last = key_of(before);
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        let key = key_of(own.elements[i]);
        let differs = any(key != last) || (p.splits_nan != 0u && is_nan(own.elements[i]));
        let is_head = first + i == 0u || select(differs, key.x != 0u, p.is_marked != 0u);
        own.heads |= u32(is_head && first + i < p.len) << i;
        last = key;
    }
    return own;
}

@compute @workgroup_size(GROUP)
fn count(thread: Thread) {
    let block = thread.group.x;
    var heads = 0u;
    for (var start = block * p.block; start < min((block + 1u) * p.block, p.len); start += GROUP * PER_LANE) {
        heads += countOneBits(neighbours_at(start + thread.lane * PER_LANE).heads);
    }
    let prefix = prefix_sum(heads, thread.lane);
    if thread.lane == 0u {
        results[block] = prefix.total;
    }
}

// Writes what is wanted of `place`, which is in `run`.
fn record(place: u32, run: u32, element: Element, is_head: bool) {
    var item = place;
    if p.has_order != 0u {
        item = order[place];
    }
    if p.wants_inverse != 0u {
        inverse[item] = run;
    }
    if is_head {
        put_element(run, select(element, Element(item), p.is_marked != 0u));
        if p.wants_starts != 0u {
            starts[run] = place;
        }
    }
}

@compute @workgroup_size(GROUP)
fn number(thread: Thread) {
    let block = thread.group.x;
    var runs = 0u;
    for (var earlier = thread.lane; earlier < block; earlier += GROUP) {
        runs += counts[earlier];
    }
    runs = prefix_sum(runs, thread.lane).total;
    for (var start = block * p.block; start < min((block + 1u) * p.block, p.len); start += GROUP * PER_LANE) {
        let first = start + thread.lane * PER_LANE;
        let own = neighbours_at(first);
        let prefix = prefix_sum(countOneBits(own.heads), thread.lane);
        for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
            if first + i < p.len {
                let run = runs + prefix.before + countOneBits(extractBits(own.heads, 0u, i + 1u)) - 1u;
                record(first + i, run, own.elements[i], extractBits(own.heads, i, 1u) != 0u);
            }
        }
        runs += prefix.total;
    }
    if block + 1u == p.blocks && thread.lane == 0u {
        total = runs;
    }
}
