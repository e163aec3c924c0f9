// One stable pass of a radix sort on four bits. A group takes a tile of keys: `count` gives the
// tile's number of each digit, a scan turns those into places, and `scatter` moves the keys there.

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
@group(0) @binding(4) var<storage, read_write> counts: array<u32>;
@group(0) @binding(5) var<storage, read_write> moved_keys: array<u32>;
@group(0) @binding(6) var<storage, read_write> moved_order: array<u32>;

const DIGITS: u32 = 16u;
const KEYS_PER_LANE: u32 = 8u;
const TILE: u32 = GROUP * KEYS_PER_LANE;
// A word holds two 16-bit counters: that of digit `d`, and above it that of digit `d + ROWS`.
const ROWS: u32 = DIGITS / 2u;
// The square root of `GROUP`.
const TEAM: u32 = 16u;

// A row of counters for each pair of digits, a column for each lane. No two lanes share a counter,
// so the time does not depend on how many keys are equal.
var<workgroup> cells: array<u32, ROWS * GROUP>;
var<workgroup> lane_sums: array<u32, GROUP>;
var<workgroup> team_sums: array<u32, TEAM>;
// What turns a place in the sorted tile into a place in the result, for each digit.
var<workgroup> shifts: array<u32, DIGITS>;

fn digit_of(key: u32) -> u32 {
    return (key >> p.shift) % DIGITS;
}

fn cell_of(digit: u32, lane: u32) -> u32 {
    return digit % ROWS * GROUP + lane;
}

fn half_of(digit: u32) -> u32 {
    return digit / ROWS * 16u;
}

// Counts the digits of the lane's keys, and returns for each key its digit, with how many of the
// lane's earlier keys have it in the bits above.
fn tally(start: u32, lane: u32) -> array<u32, KEYS_PER_LANE> {
    for (var row = 0u; row < ROWS; row++) {
        cells[row * GROUP + lane] = 0u;
    }
    var tallies: array<u32, KEYS_PER_LANE>;
    for (var i = 0u; i < KEYS_PER_LANE; i++) {
        let at = start + lane * KEYS_PER_LANE + i;
        if at < p.len {
            let digit = digit_of(keys[at]);
            let cell = cells[cell_of(digit, lane)];
            cells[cell_of(digit, lane)] = cell + (1u << half_of(digit));
            tallies[i] = digit + ((cell >> half_of(digit)) & 0xffffu) * DIGITS;
        }
    }
    return tallies;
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
        // The upper digits come after all the lower ones.
        sum += (team_sums[team] << 16u) + select(0u, team_sums[team], team < lane / TEAM);
    }
    for (var at = lane * ROWS; at < (lane + 1u) * ROWS; at++) {
        let own = cells[at];
        cells[at] = sum;
        sum += own;
    }
    workgroupBarrier();
}

fn keys_before(digit: u32, lane: u32) -> u32 {
    return (cells[cell_of(digit, lane)] >> half_of(digit)) & 0xffffu;
}

// Where a digit's keys end in the sorted tile.
fn end_of(digit: u32, start: u32) -> u32 {
    return select(keys_before((digit + 1u) % DIGITS, 0u), min(TILE, p.len - start), digit + 1u == DIGITS);
}

@compute @workgroup_size(GROUP)
fn count(thread: Thread) {
    let tile = thread.group.x;
    let lane = thread.lane;
    _ = tally(tile * TILE, lane);
    accumulate(lane);
    if lane < DIGITS {
        counts[lane * p.tiles + tile] = end_of(lane, tile * TILE) - keys_before(lane, 0u);
    }
}

@compute @workgroup_size(GROUP)
fn scatter(thread: Thread) {
    let tile = thread.group.x;
    let lane = thread.lane;
    let start = tile * TILE;
    var places = tally(start, lane);
    accumulate(lane);
    for (var i = 0u; i < KEYS_PER_LANE; i++) {
        places[i] = keys_before(places[i] % DIGITS, lane) + places[i] / DIGITS;
    }
    if lane < DIGITS {
        shifts[lane] = ends[lane * p.tiles + tile] - end_of(lane, start);
    }
    workgroupBarrier();

    // The tile is sorted here first, so that neighbouring lanes write neighbouring words.
    for (var i = 0u; i < KEYS_PER_LANE; i++) {
        let at = start + lane * KEYS_PER_LANE + i;
        if at < p.len {
            cells[places[i]] = at;
        }
    }
    workgroupBarrier();
    for (var place = lane; place < min(TILE, p.len - start); place += GROUP) {
        var item = cells[place];
        let key = keys[item];
        if p.has_order != 0u {
            item = order[item];
        }
        let at = shifts[digit_of(key)] + place;
        moved_keys[at] = key;
        moved_order[at] = item;
    }
}
