// One stable pass of a radix sort on eight bits. A group takes a tile of keys: `count` gives the
// tile's number of each digit, a scan turns those into places, and `scatter` moves the keys there.
//
// `scatter` first sorts its tile in workgroup memory, so that neighbouring lanes write neighbouring
// words. It takes one nibble at a time there, since each lane needs a counter for every value.

struct Parameters {
    len: u32,
    tiles: u32,
    shift: u32,
    // Whether an earlier pass has left `order`; before that, key `i` is item `i`.
    has_order: u32,
}

@group(0) @binding(1) var<storage> keys: array<u32>;
@group(0) @binding(2) var<storage> order: array<u32>;
// The running sum of `counts`.
@group(0) @binding(3) var<storage> ends: array<u32>;
// For each digit, for each tile.
@group(0) @binding(5) var<storage, read_write> counts: array<u32>;
@group(0) @binding(6) var<storage, read_write> moved_keys: array<u32>;
@group(0) @binding(7) var<storage, read_write> moved_order: array<u32>;

// As many as a group has lanes.
const DIGITS: u32 = 256u;
const NIBBLES: u32 = 16u;
const KEYS_PER_LANE: u32 = 8u;
const TILE: u32 = GROUP * KEYS_PER_LANE;
// A word holds two 16-bit counters: that of nibble `n`, and above it that of nibble `n + ROWS`.
const ROWS: u32 = NIBBLES / 2u;
// The square root of `GROUP`.
const TEAM: u32 = 16u;

// An entry stands for a key: its position in the tile times `DIGITS`, plus its digit.
alias Entries = array<u32, KEYS_PER_LANE>;

// First a row of counters for each pair of nibbles, with a column for each lane. Then the sorted entries.
var<workgroup> cells: array<u32, TILE>;
var<workgroup> lane_sums: array<u32, GROUP>;
var<workgroup> team_sums: array<u32, TEAM>;
// What turns a place in the sorted tile into a place in the result, for each digit.
var<workgroup> shifts: array<u32, DIGITS>;
var<workgroup> histogram: array<atomic<u32>, DIGITS>;

fn digit_of(key: u32) -> u32 {
    return (key >> p.shift) % DIGITS;
}

fn cell_of(nibble: u32, lane: u32) -> u32 {
    return nibble % ROWS * GROUP + lane;
}

fn half_of(nibble: u32) -> u32 {
    return nibble / ROWS * 16u;
}

fn counter(nibble: u32, lane: u32) -> u32 {
    return (cells[cell_of(nibble, lane)] >> half_of(nibble)) & 0xffffu;
}

// Replaces each counter by the number of keys that sort before the first one that it counts.
fn accumulate(lane: u32) {
    workgroupBarrier();
    var sum = 0u;
    for (var i = 0u; i < ROWS; i++) {
        sum += cells[lane * ROWS + i];
    }
    lane_sums[lane] = sum;
    workgroupBarrier();
    if lane < TEAM {
        var before = 0u;
        for (var at = lane * TEAM; at < (lane + 1u) * TEAM; at++) {
            let own = lane_sums[at];
            lane_sums[at] = before;
            before += own;
        }
        team_sums[lane] = before;
    }
    workgroupBarrier();
    sum = lane_sums[lane];
    for (var team = 0u; team < TEAM; team++) {
        // The upper nibbles come after all the lower ones.
        sum += (team_sums[team] << 16u) + select(0u, team_sums[team], team < lane / TEAM);
    }
    for (var at = lane * ROWS; at < (lane + 1u) * ROWS; at++) {
        let own = cells[at];
        cells[at] = sum;
        sum += own;
    }
    workgroupBarrier();
}

// Leaves the tile's `len` entries in `cells`, in the order of the nibble at bit `shift`. Each lane brings
// its own, and those past `len` are passed over.
fn sort_by_nibble(given: Entries, shift: u32, len: u32, lane: u32) {
    var entries = given;
    var places: Entries;
    let own = min(KEYS_PER_LANE, len - min(len, lane * KEYS_PER_LANE));
    // Other lanes may still be reading their entries.
    workgroupBarrier();
    for (var row = 0u; row < ROWS; row++) {
        cells[row * GROUP + lane] = 0u;
    }
    for (var i = 0u; i < own; i++) {
        let nibble = (entries[i] >> shift) % NIBBLES;
        places[i] = counter(nibble, lane);
        cells[cell_of(nibble, lane)] += 1u << half_of(nibble);
    }
    accumulate(lane);
    for (var i = 0u; i < own; i++) {
        places[i] += counter((entries[i] >> shift) % NIBBLES, lane);
    }
    workgroupBarrier();
    for (var i = 0u; i < own; i++) {
        cells[places[i]] = entries[i];
    }
    workgroupBarrier();
}

@compute @workgroup_size(GROUP)
fn count(thread: Thread) {
    let tile = thread.group.x;
    let lane = thread.lane;
    atomicStore(&histogram[lane], 0u);
    workgroupBarrier();
    for (var at = tile * TILE + lane; at < min((tile + 1u) * TILE, p.len); at += GROUP) {
        atomicAdd(&histogram[digit_of(keys[at])], 1u);
    }
    workgroupBarrier();
    counts[lane * p.tiles + tile] = atomicLoad(&histogram[lane]);
}

@compute @workgroup_size(GROUP)
fn scatter(thread: Thread) {
    let tile = thread.group.x;
    let lane = thread.lane;
    let start = tile * TILE;
    let len = min(TILE, p.len - start);

    var entries: Entries;
    for (var i = 0u; i < KEYS_PER_LANE; i++) {
        let position = min(lane * KEYS_PER_LANE + i, len - 1u);
        entries[i] = position * DIGITS + digit_of(keys[start + position]);
    }
    sort_by_nibble(entries, 0u, len, lane);
    for (var i = 0u; i < KEYS_PER_LANE; i++) {
        entries[i] = cells[lane * KEYS_PER_LANE + i];
    }
    sort_by_nibble(entries, 4u, len, lane);

    // The last entry of each digit goes just before the end of this tile's share of that digit.
    for (var place = lane; place < len; place += GROUP) {
        let digit = cells[place] % DIGITS;
        if place + 1u == len || cells[place + 1u] % DIGITS != digit {
            shifts[digit] = ends[digit * p.tiles + tile] - (place + 1u);
        }
    }
    workgroupBarrier();
    for (var place = lane; place < len; place += GROUP) {
        let at = shifts[cells[place] % DIGITS] + place;
        var item = start + cells[place] / DIGITS;
        moved_keys[at] = keys[item];
        if p.has_order != 0u {
            item = order[item];
        }
        moved_order[at] = item;
    }
}
